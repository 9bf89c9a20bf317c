import pickle

import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import HuggingFaceModelWrapper, ModelWrapper
from textattack.shared import AttackedText

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.victims.context import count_passes

TEXTS = ["a good film", "", "what a dull story this is to see", "a bad cast", "a good film"]


def build_stock_wrapper(directory):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, model_max_length=64)
    return HuggingFaceModelWrapper(model, tokenizer)


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta", "electra"])
@pytest.mark.parametrize("texts", [TEXTS, [(TEXTS[2], TEXTS[3]), (TEXTS[0], TEXTS[2])]])
def test_transformer_logits_equal_stock_wrapper_logits(tiny_model, model_type, texts):
    victim = td.load_victim(tiny_model(model_type))
    with count_passes() as pass_counter:
        logits = victim.logits(texts)
    expected = build_stock_wrapper(tiny_model(model_type))(texts)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert pass_counter[victim] == len(set(texts))
    assert victim.label_names == ("negative", "positive")


@pytest.mark.parametrize(("model_type", "max_length"), [("bert", 66), ("roberta", 64)])
def test_truncation_warns_once(tiny_model, model_type, max_length):
    victim = td.load_victim(tiny_model(model_type))
    with pytest.warns(td.ResultWarning, match=f"first {max_length} tokens") as warnings:
        first, second = (victim(["film " * word_count]) for word_count in (200, 900))
    assert len(warnings) == 1
    np.testing.assert_allclose(first, second)


def test_stock_wrapper_in_training_mode_is_deterministic(tiny_model):
    wrapper = build_stock_wrapper(tiny_model("electra"))
    victim = td.load_victim(wrapper)
    wrapper.model.train()
    np.testing.assert_array_equal(victim(TEXTS), victim(TEXTS))


def test_custom_wrapper_in_training_mode_is_deterministic():
    class DropoutWrapper(ModelWrapper):
        model = torch.nn.Dropout(0.5).train()

        def __call__(self, texts):
            return self.model(torch.tensor(toys.score_sentiment(texts)) + 1)

    victim = td.load_victim(DropoutWrapper())
    np.testing.assert_array_equal(victim(TEXTS), victim(TEXTS))


@pytest.mark.parametrize(
    "row",
    [np.log([0.9, 0.1]) + 3, np.array([0.9, 0.1]), torch.tensor([0.9, 0.1], dtype=torch.float16)],
)
def test_stock_goal_receives_same_probabilities_for_every_output_type(row):
    stack = torch.stack if torch.is_tensor(row) else list
    victim = td.load_victim(lambda texts: stack([row] * len(texts)))
    result, _ = UntargetedClassification(victim).init_attack_example(AttackedText("a"), 0)
    assert result.raw_output == pytest.approx([0.9, 0.1], abs=1e-3)


def test_output_inference_detects_logits_that_sum_to_one():
    victim = td.load_victim(lambda texts: [[0, text.count("good")] for text in texts])
    assert victim(["good"])[0, 1] == pytest.approx(np.e / (1 + np.e))


def test_invalid_probabilities_raise_victim_error():
    def score_texts(texts):
        return [[3, 3] if text == "invalid" else [0.2, 0.8] for text in texts]

    victim = td.load_victim(score_texts)
    victim(["valid"])
    with pytest.raises(td.VictimError, match=r"outputs=\"logits\".*'invalid'"):
        victim(["invalid"])


def divide_by_length(texts):
    return [[0, 1 / len(text)] for text in texts]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (divide_by_length, "divide_by_length raised ZeroDivisionError.*on the text ''"),
        (lambda texts: [[0, np.nan if "dull" in text else 2] for text in texts], "NaN.*dull story"),
        (lambda texts: np.zeros(7), r"one row of .* shape \(7,\).*a good film"),
        (lambda texts: np.zeros((1, 2)), r"one row of .* shape \(1, 2\)"),
    ],
)
def test_victim_error_names_failing_text(model, message):
    with pytest.raises(td.VictimError, match=message):
        td.load_victim(model)(TEXTS)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_sklearn_pipeline_keeps_label_names_after_pickling(estimator):
    texts = [text for text, _ in toys.TRAIN]
    names = ["pos" if label else "neg" for _, label in toys.TRAIN]
    victim = td.load_victim(make_pipeline(CountVectorizer(), estimator).fit(texts, names))
    victim = pickle.loads(pickle.dumps(victim))
    assert [victim.label_names[label] for label in victim.predict(texts)] == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x = 1", 'does not define "model"'),
        ("import textattack_defenses as td\nmodel = td.load_victim('./modle')", "modle: no such"),
    ],
)
def test_model_file_error_names_file_and_cause(tmp_path, content, message):
    (tmp_path / "model.py").write_text(content)
    with pytest.raises(td.InputError, match=f"model.py.*{message}"):
        td.load_victim("model.py")


def test_load_victim_rejects_encoder_without_trained_head(tiny_model):
    transformers.AutoModel.from_pretrained(tiny_model()).save_pretrained("encoder")
    with pytest.raises(td.InputError, match="not a trained classifier"):
        td.load_victim("encoder")
