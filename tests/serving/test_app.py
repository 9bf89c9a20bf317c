"""The application, behind a real server on the loopback interface."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

import numpy as np
import pytest
import urllib3

import textattack_defenses as td
from tests.support import spam, toys
from textattack_defenses.errors import NotFittedError
from textattack_defenses.serving import server
from textattack_defenses.serving.app import create_app
from textattack_defenses.serving.config import ServerLimits

# Reached only if a test would otherwise hang.
TIMEOUT_SECONDS = 120
JSON_HEADERS = {"Content-Type": "application/json"}
SECRET_TEXT = "confidential"


@pytest.fixture
def start_server():
    """A function that serves a defense until the test ends, and returns the base URL."""
    with ExitStack() as stack:

        def serve_defense(defense, limits=None, **options):
            limits = limits or ServerLimits()
            http_server = server.create_server(
                create_app(defense, limits=limits, **options), limits
            )
            listener = stack.enter_context(server.bind_socket("127.0.0.1", 0, False, "TOKEN"))
            listener.listen()
            thread = threading.Thread(target=server.run_server, args=(http_server, listener))
            thread.start()
            stack.callback(thread.join, TIMEOUT_SECONDS)
            stack.callback(setattr, http_server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield serve_defense


@pytest.fixture
def spam_filter():
    return td.RSV(spam.load_filter(positive_label="spam"), synonyms=spam.SYNONYMS, seed=987654321)


def send_request(url, body=None, headers=JSON_HEADERS):
    method = "GET" if body is None else "POST"
    options = {"retries": False, "timeout": TIMEOUT_SECONDS}
    return urllib3.request(method, url, body=body, headers=headers, **options)


def post_texts(url, texts, **headers):
    return send_request(f"{url}/predict", json.dumps({"texts": texts}), JSON_HEADERS | headers)


def test_predict_returns_decisions_without_internals(start_server, spam_filter):
    texts = ["win free cash", "see you", ["free", "prize"], "", "lone \ud800 surrogate"]
    url = start_server(spam_filter)
    content = post_texts(url, texts).json()
    assert content.pop("label_names") == ["ham", "spam"]
    rows = [prediction.pop("probabilities") for prediction in content["predictions"]]
    np.testing.assert_allclose(rows, spam_filter(texts))
    positive = {"blocked": True, "label": 1, "label_name": "spam"}
    negative = {"blocked": False, "label": 0, "label_name": "ham"}
    assert content == {"predictions": [positive, negative, positive, negative, negative]}
    assert post_texts(url, []).json()["predictions"] == []


def test_details_add_verdict_fields(start_server, victim):
    url = start_server(td.FGWS(victim, synonyms=toys.SYNONYMS), details=True)
    [prediction] = post_texts(url, ["a good \ud800"]).json()["predictions"]
    assert prediction["restored"] == "a good \ud800"
    assert {"flagged", "score", "victim_label"} <= prediction.keys()
    assert "blocked" not in prediction


def test_openapi_document_states_schema_and_limit(start_server, spam_filter):
    url = start_server(spam_filter, ServerLimits(max_texts=7))
    document = send_request(f"{url}/openapi.json").json()
    assert document["paths"].keys() == {"/health", "/predict"}
    schemas = document["components"]["schemas"]
    assert schemas["PredictRequest"]["properties"]["texts"]["maxItems"] == 7
    assert "blocked" in schemas["Prediction"]["properties"]


def test_invalid_requests_get_4xx_and_no_text_is_repeated(start_server, spam_filter, caplog):
    caplog.set_level("DEBUG")
    url = start_server(spam_filter, ServerLimits(max_body_size=1_100_000, max_texts=2))
    expected_statuses = [
        (f'{{"texts": ["{SECRET_TEXT}"', 422),
        ("", 422),
        (b'{"texts": ["\xff"]}', 400),
        ("[" * 100_000, (400, 422)),
        (json.dumps([SECRET_TEXT]), 422),
        (json.dumps({SECRET_TEXT: ["a"]}), 422),
        (json.dumps({"texts": SECRET_TEXT}), 422),
        (json.dumps({"texts": [SECRET_TEXT, 7]}), 422),
        (json.dumps({"texts": [{SECRET_TEXT: None}]}), 422),
        (json.dumps({"texts": [[SECRET_TEXT] * 3]}), 422),
        (json.dumps({"texts": [SECRET_TEXT] * 3}), 422),
        (json.dumps({"texts": ["a" * 1_000_001]}), 422),
        (json.dumps({"texts": ["a" * 600_000] * 2}), 413),
        # Without a Content-Length header.
        (iter([b" " * 600_000] * 2), 413),
    ]
    for index, (body, expected) in enumerate(expected_statuses):
        response = send_request(f"{url}/predict", body)
        assert response.status in np.atleast_1d(expected), index
        assert SECRET_TEXT not in response.data.decode()
    response = send_request(f"{url}/predict", '{"texts" []}')
    assert response.json()["detail"].startswith("Invalid JSON at character 9")
    # A web page can send this content type to another origin without a preflight request.
    assert post_texts(url, ["a"], **{"Content-Type": "text/plain"}).status == 422
    assert send_request(f"{url}/predict?text={SECRET_TEXT}").status == 405
    assert post_texts(url, ["a"]).status == 200
    server_records = [record for record in caplog.records if "urllib3" not in record.name]
    assert not [record for record in server_records if SECRET_TEXT in record.getMessage()]


def test_model_failure_gets_500_without_text_in_response_or_log(start_server, caplog):
    def score_texts(texts):
        if not all(isinstance(text, str) and text != SECRET_TEXT for text in texts):
            raise ValueError(texts)
        return spam.score_spam(texts)

    caplog.set_level("INFO")
    url = start_server(td.Threshold(td.load_victim(score_texts), positive_label=1))
    response = post_texts(url, [SECRET_TEXT])
    assert response.status == 500
    assert "VictimError" in caplog.text
    assert SECRET_TEXT not in response.data.decode() + caplog.text
    response = post_texts(url, ["a", ["b", "c"]])
    assert (response.status, response.json()["detail"][:9]) == (422, "texts[1]:")
    assert post_texts(url, ["win"]).status == 200


def test_overload_gets_503_while_health_answers_and_queue_is_served(start_server):
    has_started, may_finish = threading.Event(), threading.Event()

    def score_texts(texts):
        if "win" in texts:
            has_started.set()
            may_finish.wait(TIMEOUT_SECONDS)
        return spam.score_spam(texts)

    defense = td.Threshold(td.load_victim(score_texts), positive_label=1)
    url = start_server(defense, ServerLimits(max_texts=1, max_queue_length=2))
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(post_texts, url, ["win"])]
        assert has_started.wait(TIMEOUT_SECONDS)
        futures += [pool.submit(post_texts, url, ["see"]) for _ in range(3)]
        refusal = next(as_completed(futures, TIMEOUT_SECONDS)).result()
        health = send_request(f"{url}/health")
        may_finish.set()
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert health.json() == {"status": "ok"}
    assert sorted(future.result().status for future in futures) == [200, 200, 200, 503]


def test_token_is_required_except_for_health(start_server, spam_filter, monkeypatch):
    url = start_server(spam_filter, token="right-token")
    for value in ["", "Bearer", "Bearer right", "Basic right-token", "right-token", "Bearer é"]:
        assert post_texts(url, ["a"], Authorization=value).status == 401
    assert post_texts(url, ["a"]).status == send_request(f"{url}/openapi.json").status == 401
    assert send_request(f"{url}/health").status == 200
    monkeypatch.setenv("TD_API_TOKEN", "right-token")
    assert td.load_victim(f"{url}/predict").predict(["win", "see"]) == [1, 0]


def test_unknown_host_header_gets_400(start_server, spam_filter):
    url = start_server(spam_filter)
    statuses = {"localhost:80": 200, "[::1]:80": 200, "a.example": 400, "localhost.example": 400}
    assert {host: post_texts(url, ["a"], Host=host).status for host in statuses} == statuses


@pytest.mark.parametrize("options", [{"token": ""}, {"token": "a\nb"}, {"allowed_hosts": None}])
def test_create_app_rejects_unprotected_configuration(spam_filter, options):
    with pytest.raises(td.InputError, match="token"):
        create_app(spam_filter, **options)


def test_create_app_rejects_unfitted_defense(victim):
    with pytest.raises(NotFittedError):
        create_app(td.JaccardDefender(victim))


def test_url_victim_reads_rejections(start_server, victim):
    defense = td.RSV(victim, synonyms=toys.SYNONYMS, protected=0, reject=True, seed=0)
    texts = [text.replace("good", "estimable") for text, _ in toys.TEST]
    expected = defense.query(texts).rejected.tolist()
    remote = td.load_victim(f"{start_server(defense)}/predict")
    assert remote.query(texts).rejected.tolist() == expected
    assert remote.rejects
    assert td.RanMASK(remote, votes=1, seed=0).query(texts).rejected.tolist() == expected
    assert set(expected) == {True, False}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_url_victim_audits_server_by_class_name(start_server):
    victim = spam.load_filter(positive_label="spam")
    url = start_server(td.Threshold(victim))
    options = {"defenses": [], "examples": 2, "threat_models": ["padding"], "progress": False}
    remote_row, local_row = (
        td.audit(model, spam.TEST, positive_label="spam", out=name, **options).rows[-1]
        for name, model in {"remote": f"{url}/predict", "local": victim}.items()
    )
    # Padding dilutes the toy filter's mean weight.
    assert (remote_row.clean_recall, remote_row.attacked_recall) == (1, 0)
    assert remote_row.benign_false_positive_rate == local_row.benign_false_positive_rate
