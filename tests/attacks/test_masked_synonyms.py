"""The synonym source `mlm`, and perturbation sets that depend on the context."""

import pickle

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from textattack.attack_results import SuccessfulAttackResult

import textattack_defenses as td
from tests.attacks.harness import run_attack
from tests.support import tiny_models, toys
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.attacks.synonyms.meaning import MeaningFilter, is_opposite
from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER
from textattack_defenses.neural.language_models.masked import load_masked_language_model


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("masked")
    transformers.BertForMaskedLM(tiny_models.build_model().config).save_pretrained(directory)
    tiny_models.build_tokenizer().save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def masked_threat_model(model_directory, tiny_model):
    return td.ThreatModel(f"mlm:{model_directory}", encoder=str(tiny_model()))


@pytest.mark.parametrize(("word", "model_input"), [("good", "good"), ("superb", "[MASK]")])
def test_predictions_equal_top_whole_words_of_forward_pass(model_directory, word, model_input):
    model = load_masked_language_model(str(model_directory))
    with torch.no_grad():
        inputs = model.tokenizer(f"we saw {model_input} film", return_tensors="pt")
        logits = model.network(**inputs.to(model.network.device)).logits[0, 3]
    ranking = [tiny_models.VOCABULARY[index] for index in logits.argsort(descending=True)]
    expected = [token for token in ranking if token.isalpha() and len(token) > 1][:5]
    assert model.predict_words(["we", "saw", word, "film"], [2], 5) == {2: expected}


@given(st.sampled_from([*toys.EDGE_CASE_TEXTS, ("good film", "dull cast"), "good film " * 80]))
def test_each_word_has_one_list_of_other_words(masked_threat_model, text):
    rows = masked_threat_model.perturbation_set.get_text_candidates(text)
    for word, row in zip(SplicedText.from_text(text).words, rows, strict=True):
        assert word.lower() not in map(str.lower, row)


def test_audit_with_masked_synonyms_stays_within_threat_model(victim, masked_threat_model):
    threat_model = pickle.loads(pickle.dumps(masked_threat_model.resolve_synonyms("wordnet")))
    attacks = ["bert-attack", "bba", "random-substitute:rate=0.1"]
    options = {"defenses": [], "settings": "tae", "examples": 3, "progress": False}
    report = td.audit(victim, toys.TEST, attacks=attacks, threat_model=threat_model, **options)
    assert not any(record.violations for record in report.records)
    assert report.row("none", "worst-case", "tae").accuracy_fresh < 1


def test_union_has_candidates_of_both_sources(model_directory, masked_threat_model):
    sources = [{"good": ["estimable"]}, f"mlm:{model_directory}"]
    union = td.ThreatModel(sources, encoder=masked_threat_model.encoder).perturbation_set
    [masked_row, _] = masked_threat_model.perturbation_set.get_text_candidates("Good film")
    assert masked_row
    assert union.get_text_candidates("Good film")[0] == ["Estimable", *masked_row]
    assert union.contains("Good film", "Estimable film")
    assert not masked_threat_model.perturbation_set.contains("Good film", "Estimable film")


def test_classifier_is_rejected_as_masked_language_model(tiny_model):
    with pytest.raises(td.InputError, match="not a masked language model"):
        td.ThreatModel(f"mlm:{tiny_model()}").resolve_synonyms("wordnet")


class LastWordOnly(td.PerturbationSet):
    def get_candidates(self, word):
        return ()

    def get_text_candidates(self, original):
        return [[]] * (len(original.split()) - 1) + [["awful"]]


@pytest.mark.parametrize("name", ["adaptive", "pwws", "textfooler", "pso", "hla", "bba"])
def test_attack_uses_contextual_candidates(victim, tiny_model, name):
    threat_model = td.ThreatModel(perturbations=LastWordOnly(), encoder=str(tiny_model()))
    result = run_attack(td.build_attack(name, victim, threat_model), "good and good")
    assert isinstance(result, SuccessfulAttackResult)
    assert result.perturbed_text() == "good and awful"
    assert not LastWordOnly().contains("good and good", "awful and good")


@pytest.mark.parametrize(
    ("word", "replacement", "expected"),
    [
        ("rises", "falls", True),
        ("best", "worst", True),
        ("funny", "unfunny", True),
        ("always", "never", True),
        ("film", "movie", False),
    ],
)
def test_is_opposite_detects_antonyms_and_negations(word, replacement, expected):
    assert is_opposite(word, replacement) == is_opposite(replacement, word) == expected


@pytest.mark.slow
def test_meaning_filter_removes_other_polarity_and_unrelated_words():
    meaning_filter = MeaningFilter(load_sentence_encoder(SMALL_ENCODER))
    candidates = ["Great", "terrible", "bad", "carburetor", "the", "good", "great", "decent"]
    rows = meaning_filter.filter_candidates(["Good"], [candidates])
    np.testing.assert_array_equal(rows, [["great", "decent"]])
