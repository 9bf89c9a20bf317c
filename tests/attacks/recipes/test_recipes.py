"""The recipes of published attacks."""

import zlib
from collections import OrderedDict
from dataclasses import replace
from itertools import batched

import numpy as np
from textattack import Attack
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedyWordSwapWIR, PopulationMember
from textattack.transformations import WordSwap

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks.recipes.textfooler import has_common_part_of_speech
from textattack_defenses.attacks.spliced_text import SplicedText
from textattack_defenses.seeds import seed_global_generators
from textattack_defenses.text.stopwords import load_stopwords


def compute_hashed_logits(texts):
    """Apply a linear model with a pseudorandom weight for every word."""
    return [
        [0, sum(zlib.crc32(word.encode()) / 2**31 - 1 for word in text.split())] for text in texts
    ]


class StockSwap(WordSwap):
    def _get_replacement_words(self, word):
        return td.load_synonyms("wordnet")(word)[:50]


def test_pwws_matches_stock_search():
    victim = td.load_victim(compute_hashed_logits)
    attack = td.build_attack("pwws", victim)
    texts = [text.lower() for text in td.load_examples("sample").texts]
    changed_count = 0
    for text in map(" ".join, batched(texts, 2, strict=False)):
        word_count = SplicedText(text).num_words
        stock_attack = Attack(
            UntargetedClassification(victim, query_budget=50 * word_count),
            [
                RepeatModification(),
                StopwordModification(load_stopwords()),
                MaxWordsPerturbed(word_count // 4),
            ],
            StockSwap(),
            GreedyWordSwapWIR("weighted-saliency"),
        )
        [label] = victim.predict([text])
        expected, actual = stock_attack.attack(text, label), attack.attack(text, label)
        assert actual.perturbed_text() == expected.perturbed_text()
        assert actual.num_queries == expected.num_queries
        changed_count += actual.perturbed_text() != text
    assert changed_count == 20


def test_textfooler_orders_words_by_deletion_effect(victim, threat_model):
    threat_model = replace(threat_model, synonyms={"great": ["awful"], "good": ["awful"]})
    result = td.build_attack("textfooler", victim, threat_model).attack("good and great", 1)
    assert result.perturbed_text() == "good and awful"


def test_textfooler_preserves_part_of_speech_and_premise(victim, threat_model):
    assert has_common_part_of_speech("film", "shoot")
    assert has_common_part_of_speech("film", "zzyzx")
    assert not has_common_part_of_speech("dreary", "quickly")
    pair = OrderedDict(premise="a good film", hypothesis="it is one")
    result = td.build_attack("textfooler", victim, threat_model).attack(pair, 1)
    assert result.perturbed_result.attacked_text.tokenizer_input == tuple(pair.values())


def test_textfooler_rejects_swap_with_low_window_similarity():
    text = SplicedText("it is of a guitar that we are to be with in all of the so and so")
    threat_model = td.ThreatModel({"guitar": ["guitars", "influenza"]})
    attack = td.build_attack("textfooler", toys.score_sentiment, threat_model)
    candidates = attack.get_transformations(text, text)
    assert [candidate.words[4] for candidate in candidates] == ["guitars"]


def test_ga_keeps_four_most_fluent_of_eight_nearest_synonyms(victim):
    expected = ["milk", "water", "wine", "juice"]
    synonyms = {"beer": ["therefore", "ran", *expected, "whom", "although", "tea"]}
    text = SplicedText("She drank a glass of beer")
    attack = td.build_attack("ga", victim, td.ThreatModel(synonyms))
    candidates = attack.get_transformations(text, text)
    assert {candidate.words[-1] for candidate in candidates} == set(expected)


def test_pso_moves_particle_towards_elite(victim, threat_model):
    search = td.build_attack("pso", victim, threat_model).search_method
    original = SplicedText("a good film")
    elite = PopulationMember(original.replace_word_at_index(1, "fine"))
    particle = search._turn(elite, PopulationMember(original), [1, 1, 1], original)
    assert particle.words == ["a", "fine", "film"]


def run_hla(model, threat_model, text):
    with seed_global_generators(0):
        return td.build_attack("hla", model, threat_model).attack(text, 1)


def test_hla_queries_are_independent_of_confidences(threat_model):
    threat_model = replace(threat_model, max_perturbed=None)
    text = "good film, lovely story, good cast, good movie"
    score_recorder = toys.RecordingVictim()
    label_recorder = toys.RecordingVictim(lambda texts: np.sign(toys.score_sentiment(texts)))
    for recorder in (score_recorder, label_recorder):
        run_hla(td.load_victim(recorder, outputs="logits"), threat_model, text)
    assert score_recorder.recorded_texts == label_recorder.recorded_texts
    assert len(set(score_recorder.recorded_texts)) == len(score_recorder.recorded_texts) > 10


def test_hla_removes_redundant_swaps(victim, threat_model):
    threat_model = replace(threat_model, max_perturbed=None)
    result = run_hla(victim, threat_model, "film, story, cast, movie, good story, film")
    assert result.perturbed_text() == "film, story, cast, movie, estimable story, film"


def test_hla_selects_most_similar_adversarial_synonym():
    def detect_keyword(texts):
        return [[0, 2 if "good" in text else -2] for text in texts]

    threat_model = td.ThreatModel({"good": ["carburettor", "great", "volcanic", "tax"]})
    assert run_hla(detect_keyword, threat_model, "a good film").perturbed_text() == "a great film"
