"""Reserved names, dropped rows, and texts that a log or a terminal cannot encode."""

import csv
import json
from pathlib import Path

import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")

LOSSY_TEXTS = [
    "a good <SPLIT> film",
    "a good \n film",
    "a [[good]] film with [[notes]]",
    "  a good film\r\n",
    "[[[[One]]]]: a good\n[[[[Two]]]]: film",
    "a good film \ud83d",
    "a good film \ufffd",
    "a good\x00 film",
    "'=a good film",
    "",
]


def run_evaluation(test=toys.TEST, **options):
    defaults = {"threat_model": td.ThreatModel(toys.SYNONYMS), "defenses": [], "settings": "sae"}
    return td.evaluate(toys.score_sentiment, test, progress=False, **defaults | options)


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.mark.parametrize(
    "options", [{"defenses": {"none": "rsv"}}, {"attacks": {"worst-case": "pwws"}}]
)
def test_reserved_name_raises_input_error(options):
    with pytest.raises(td.InputError, match="is reserved"):
        run_evaluation(**options)


def test_defenses_list_accepts_none():
    assert [row.defense for row in run_evaluation(defenses=["none"], examples=2).rows] == ["none"]


@pytest.mark.parametrize("command", ["evaluate", "audit", "train"])
def test_dropped_rows_are_counted_for_each_file(command, files, tiny_model, capsys):
    write_csv("train.csv", [("text", "label"), *toys.TRAIN, *[("hello", 2)] * 3])
    write_csv("dev.csv", [("text", "label"), *toys.TEST, *[("hello", 2)] * 2])
    arguments = ["--arch", str(tiny_model()), "--validation", "dev.csv", "--epochs", "1"]
    if command != "train":
        arguments = ["--model", str(files / "model.py"), "--dataset", "dev.csv", "--examples", "2"]
        arguments += ["--synonyms", str(files / "synonyms.json"), "--attack", "pwws"]
    assert (
        main([command, *arguments, "--train", "train.csv", "--label-map", "2=-1", "--out", "o"])
        == 0
    )
    stderr = capsys.readouterr().err
    assert "3 unlabelled row(s) of train.csv" in stderr
    assert "2 unlabelled row(s) of dev.csv" in stderr


def test_label_map_drops_and_counts_log_rows():
    header = "ground_truth_output", "original_text", "perturbed_text"
    write_csv("log.csv", [header, (0, "bad", "poor"), (1, "good", "fine")])
    log = td.load_attack_log("log.csv", label_map={0: -1})
    assert (log.perturbed, log.examples.unlabelled_count) == (("fine",), 1)


@pytest.mark.parametrize("is_pair", [False, True])
def test_run_log_replays_exact_texts(is_pair):
    def build_text(text):
        return ("so <SPLIT> then", text) if is_pair else text

    run_evaluation([(build_text(text), 1) for text in LOSSY_TEXTS], out="run")
    records = run_evaluation(None, attack_log="run/logs/none_pwws_sae.csv").records
    assert [record.original for record in records] == [build_text(text) for text in LOSSY_TEXTS]
    expected = [build_text(text.replace("good", "estimable")) for text in LOSSY_TEXTS]
    assert [record.perturbed for record in records] == expected


def test_edited_log_rows_override_records():
    run_evaluation([("a great film", 1), ("a good <SPLIT> film", 1), ("good tale", 1)], out="run")
    path = Path("run/logs/none_pwws_sae.csv")
    header, _, kept, edited = path.read_text().splitlines()
    path.write_text("\n".join([header, kept, edited.replace("estimable", "poor")]))
    assert td.load_attack_log(path).perturbed == ("a estimable <SPLIT> film", "poor tale")


def test_lone_surrogates_get_a_result_in_every_command(files, capsys):
    texts = ["a good film", "a nice film \ud83d", "a du\udc00ll and dull story", "\ud83d"]
    labels = ["pos\ud83d", "pos\ud83d", "neg", "pos\ud83d"]
    lines = [
        json.dumps({"text": text, "label": label})
        for text, label in zip(texts, labels, strict=True)
    ]
    Path("posts.jsonl").write_text("\n".join(lines))
    model = ["--model", str(files / "model.py")]
    command = ["evaluate", *model, "--dataset", "posts.jsonl", "--train", str(files / "train.csv")]
    command += ["--defense", "rsv:votes=3", "fgws", "jaccard", "--setting", "sae", "--out", "run"]
    command += ["--synonyms", str(files / "synonyms.json"), "--attack", "pwws", "random-delete"]
    assert main(command) == main(command) == 0
    report = td.load_run("run")
    assert not report.errors
    assert [record.original for record in report.records[:4]] == texts
    for suffix in ("html", "md", "tex", "csv"):
        assert main(["report", "run", "--out", f"report.{suffix}"]) == 0
    capsys.readouterr()
    assert main(["detect", "run/defenses/jaccard", "posts.jsonl", *model]) == 0
    assert [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()] == texts
