import itertools
import json
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import textattack_defenses as td
from tests.support import toys
from tests.support.http_server import serve_json

TEXTS = ["a good film", "a dull film"]
TOKEN = "s3cret-t0ken"


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    durations = []
    monkeypatch.delenv("TD_API_TOKEN", raising=False)
    monkeypatch.setattr("urllib3.util.retry.time.sleep", durations.append)
    return durations


def compute_probabilities(texts):
    return softmax(toys.score_sentiment(texts), axis=1)


def respond_with_scores(body):
    rows = compute_probabilities(body["texts"]).tolist()
    return {"predictions": [{"label": "ignored", "probabilities": row} for row in rows]}


@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
@pytest.mark.slow
def test_audit_through_failing_server_equals_local_audit(threat_model, monkeypatch):
    monkeypatch.setenv("TD_API_TOKEN", TOKEN)
    statuses = itertools.cycle([*[200] * 9, 429, *[200] * 9, 503])

    def respond(body):
        return next(statuses), {"Retry-After": "1"}, respond_with_scores(body)

    options = {"examples": 3, "synonyms": toys.SYNONYMS, "threat_model": threat_model}
    options |= {"defenses": "rsv:votes=3,protected=0", "attacks": "pwws", "progress": False}
    expected = td.audit(compute_probabilities, toys.TEST, **options)
    with serve_json(respond) as (url, requests):
        actual = td.audit(f"{url}?key=k3y-in-query", toys.TEST, out="run", **options)

    assert actual.records == expected.records
    assert len(requests) > 100
    assert {headers["Authorization"] for headers, _ in requests} == {f"Bearer {TOKEN}"}
    stored_bytes = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert url.encode() in stored_bytes
    assert TOKEN.encode() not in stored_bytes
    assert b"k3y-in-query" not in stored_bytes


@pytest.mark.parametrize(
    "predictions",
    [
        [[0.1, 0.9], [0.8, 0.2]],
        [0.9, 0.2],
        ["Positive", "negative"],
        [1, 0],
        [True, False],
        [{"positive": 0.9, "negative": 0.1}, {"negative": 0.8, "positive": 0.2}],
        [
            [{"label": "positive", "score": score}, {"label": "negative", "score": 1 - score}]
            for score in (0.9, 0.2)
        ],
    ],
)
def test_prediction_formats_give_same_labels(predictions):
    options = {"label_names": ["negative", "positive"], "outputs": "probabilities"}
    with serve_json(lambda _: {"data": predictions}) as (url, _):
        assert td.RemoteClassifier(url, response="data", **options).predict(TEXTS) == [1, 0]


@settings(max_examples=15)
@given(st.lists(st.text() | st.sampled_from(['"}', "{text}"]), min_size=1, max_size=3, unique=True))
def test_texts_reach_nested_request_unchanged(texts):
    request = {"model": "m", "input": [{"content": "{text}"}]}
    with serve_json(lambda _: {"score": 0.5}) as (url, requests):
        td.RemoteClassifier(url, request=request, response="score", outputs="logits")(texts)
    expected = [{"model": "m", "input": [{"content": text}]} for text in texts]
    assert [body for _, body in requests] == expected


def test_requests_hold_at_most_batch_size_texts():
    texts = [text for text, _ in toys.TEST[:7]]
    with serve_json(respond_with_scores) as (url, requests):
        scores = td.RemoteClassifier(url, batch_size=3, outputs="probabilities")(texts)
    assert [len(body["texts"]) for _, body in requests] == [3, 3, 1]
    np.testing.assert_allclose(scores, compute_probabilities(texts))


def test_retries_are_bounded_and_honour_retry_after(sleeps):
    with (
        serve_json(lambda _: (429, {"Retry-After": "7"}, "busy")) as (url, requests),
        pytest.raises(td.VictimError, match=r"status 429.*busy"),
    ):
        td.RemoteClassifier(url, max_retries=2)(TEXTS)
    assert (len(requests), sleeps) == (3, [7, 7])


def test_request_cap_counts_retries():
    statuses = itertools.cycle([503, 200])
    with serve_json(lambda body: (next(statuses), {}, respond_with_scores(body))) as (
        url,
        requests,
    ):
        victim = td.RemoteClassifier(url, max_requests=4, outputs="probabilities")
        assert victim.predict(TEXTS) == victim.predict(TEXTS) == [1, 0]
        with pytest.raises(td.VictimError, match="max_requests=4"):
            victim(TEXTS)
    assert len(requests) == 4
    with pytest.raises(td.InputError, match="Workers cannot share"):
        pickle.dumps(victim)


def test_unresponsive_server_times_out():
    release = threading.Event()
    with serve_json(lambda _: release.wait(30)) as (url, _):
        with pytest.raises(td.VictimError, match="ReadTimeoutError"):
            td.RemoteClassifier(url, timeout=0.05, max_retries=0)(TEXTS)
        release.set()


def test_redirect_is_not_followed():
    with (
        serve_json(respond_with_scores) as (target, target_requests),
        serve_json(lambda _: (307, {"Location": target}, "")) as (url, _),
        pytest.raises(td.VictimError, match="status 307"),
    ):
        td.load_victim(url)(TEXTS)
    assert not target_requests


def test_token_is_absent_from_errors_and_pickles(monkeypatch):
    monkeypatch.setenv("TD_API_TOKEN", TOKEN)
    with serve_json(lambda _: (401, {}, f"bad token {TOKEN}")) as (url, _):
        victim = td.load_victim(url)
        with pytest.raises(td.VictimError, match=r"bad token \*\*\*.*Check TD_API_TOKEN"):
            victim(TEXTS)
    assert TOKEN.encode() not in pickle.dumps(victim)


def test_token_is_not_sent_unencrypted(monkeypatch):
    monkeypatch.setenv("TD_API_TOKEN", TOKEN)
    monkeypatch.setattr("urllib3.request", lambda *_, **__: pytest.fail("A request was sent."))
    with pytest.raises(td.InputError, match="not encrypted"):
        td.load_victim("http://filter.invalid/predict")(TEXTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "no JSON"),
        ({"results": []}, "no list of 2 predictions"),
        ({"predictions": [{"label": "spam"}] * 2}, r"`label_names` \(not given\)"),
    ],
)
def test_unexpected_response_is_explained(content, message):
    with serve_json(lambda _: content) as (url, _), pytest.raises(td.VictimError, match=message):
        td.load_victim(url)(TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "https://user:password@filter.invalid"}, "credentials"),
        ({"url": "ftp://filter.invalid"}, "valid http"),
        ({"request": {"text": "Classify: {text}"}}, "whole value"),
        ({"response": "a[."}, "JMESPath"),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        td.RemoteClassifier(**{"url": "https://filter.invalid"} | options)


def test_url_in_saved_defense_is_not_loaded(victim):
    td.RSV(victim, seed=0).save("saved")
    manifest_path = Path("saved/defense.json")
    with serve_json(respond_with_scores) as (url, requests):
        manifest_path.write_text(
            json.dumps(json.loads(manifest_path.read_text()) | {"victim": url})
        )
        with pytest.raises(td.InputError, match="only if passed as `victim`"):
            td.load_defense("saved")
    assert not requests


def test_query_is_absent_from_errors_and_logs(caplog):
    caplog.set_level("DEBUG")
    with (
        serve_json(lambda _: (503, {}, "no route for ?key=k3y==")) as (url, _),
        pytest.raises(td.VictimError, match="no route") as exc_info,
    ):
        td.load_victim(f"{url}?key=k3y==")(TEXTS)
    assert "/predict" in caplog.text
    assert "k3y" not in caplog.text + str(exc_info.value)
