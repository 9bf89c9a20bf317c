"""`check_defense` accepts conforming defenses, and reports the checks that others fail."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

import textattack_defenses as td
from tests.support import toys


class MaskingVoter(td.Voter):
    key = "blank"

    def __init__(self, victim, *, rate=0.3, **options):
        super().__init__(victim, **options)
        self.rate = rate

    def randomize(self, words, draws):
        return np.where(draws[..., 0] < self.rate, "_", words).tolist()


class IdentityRestorer(td.Restorer):
    key = "same"

    def _restore(self, texts):
        return texts


class LengthDetector(td.Detector):
    key = "length"

    def _suspicion(self, texts):
        return [len(toys.join_text(text)) for text in texts]


def create_broken_class(base, **members):
    return type("Broken", (base,), {"key": "broken", **members})


def learn_vocabulary(self, train, validation, attacked):
    self.vocabulary = {word for text in train.texts for word in text.split()}


def drop_unknown_words(self, texts):
    def filter_words(text):
        return " ".join(word for word in text.split() if word in self.vocabulary)

    return [filter_words(text) if isinstance(text, str) else text for text in texts]


def save_pickle(self, directory):
    (directory / "state.pkl").write_bytes(pickle.dumps(1))
    return {"gamma": self.gamma}


def create_inspect_override(**changes):
    return lambda self, texts: [
        replace(verdict, **changes) for verdict in IdentityRestorer._inspect(self, texts)
    ]


def init_with_positional_setting(self, victim, rate=0.5, **options):
    MaskingVoter.__init__(self, victim, rate=rate, **options)


def init_without_storing_setting(self, victim, *, fraction=0.5, **options):
    MaskingVoter.__init__(self, victim, rate=fraction, **options)


def randomize_with_global_generator(self, words, draws):
    return MaskingVoter.randomize(self, words, draws + 0 * random.random())


def truncate_to_first_length(self, texts):
    return [text[: len(texts[0])] if isinstance(text, str) else text for text in texts]


BROKEN_DEFENSES = [
    ("fitting", create_broken_class(IdentityRestorer, fit=lambda *_, **__: None)),
    ("use_before_fit", create_broken_class(MaskingVoter, needs_training=True)),
    (
        "any_text",
        create_broken_class(
            IdentityRestorer, _restore=lambda _, texts: [text for text in texts if text[0]]
        ),
    ),
    (
        "any_text",
        create_broken_class(
            LengthDetector, _suspicion=lambda _, texts: [len(text) or np.nan for text in texts]
        ),
    ),
    (
        "pairs",
        create_broken_class(
            IdentityRestorer, _restore=lambda _, texts: list(map(toys.join_text, texts))
        ),
    ),
    ("batches", create_broken_class(IdentityRestorer, _restore=truncate_to_first_length)),
    (
        "batches",
        create_broken_class(
            MaskingVoter,
            _generate_draws=lambda _, text, *shape: np.random.default_rng().random((*shape, 1)),
        ),
    ),
    ("verdicts", create_broken_class(IdentityRestorer, _inspect=create_inspect_override(label=0))),
    (
        "verdicts",
        create_broken_class(IdentityRestorer, _inspect=create_inspect_override(victim_label=0)),
    ),
    (
        "verdicts",
        create_broken_class(IdentityRestorer, _inspect=create_inspect_override(flagged=True)),
    ),
    ("seeds", create_broken_class(MaskingVoter, deterministic=True)),
    (
        "votes",
        create_broken_class(
            MaskingVoter,
            randomize=lambda self, words, draws: MaskingVoter.randomize(self, words, draws[::-1]),
        ),
    ),
    (
        "global_generators",
        create_broken_class(MaskingVoter, randomize=randomize_with_global_generator),
    ),
    (
        "saving",
        create_broken_class(
            IdentityRestorer, vocabulary=(), _learn=learn_vocabulary, _restore=drop_unknown_words
        ),
    ),
    ("saving", create_broken_class(IdentityRestorer, _save_learned=save_pickle)),
    ("saving", create_broken_class(MaskingVoter, __init__=init_with_positional_setting)),
    ("saving", create_broken_class(MaskingVoter, __init__=init_without_storing_setting)),
    ("saving", type("KeylessVoter", (MaskingVoter,), {})),
]


@pytest.mark.parametrize("defense_class", [MaskingVoter, IdentityRestorer, LengthDetector])
def test_check_defense_accepts_conforming_defense(defense_class):
    td.check_defense(defense_class)


@pytest.mark.parametrize(("check_name", "defense_class"), BROKEN_DEFENSES)
def test_check_defense_reports_violated_check_first(check_name, defense_class):
    with pytest.raises(td.ConformanceError, match=f"- {check_name}: ") as exc_info:
        td.check_defense(defense_class)
    assert check_name == next(iter(exc_info.value.failures))


def test_check_defense_rejects_forwarded_victim_gradients(tiny_model):
    defense_class = create_broken_class(
        IdentityRestorer, get_grad=lambda self, text: self.victim.get_grad(text)
    )
    with pytest.raises(td.ConformanceError) as exc_info:
        td.check_defense(defense_class, tiny_model())
    assert list(exc_info.value.failures) == ["gradients"]


def test_check_defense_uses_instance_settings_without_fitting_it(victim):
    defense = MaskingVoter(victim, rate={0.3})
    with pytest.raises(td.ConformanceError, match="TypeError"):
        td.check_defense(defense)
    assert not defense.fitted
    with pytest.raises(td.InputError, match="not a Defense"):
        td.check_defense(toys.score_sentiment)


@pytest.mark.parametrize(("missing_words", "missing_votes"), [(1, 0), (-1, 0), (0, 1)])
def test_wrong_randomize_shape_raises_conformance_error(victim, missing_words, missing_votes):
    class WrongShapeVoter(td.RanMASK):
        key = "wrong-shape"

        def randomize(self, words, draws):
            return [["word"] * (len(words) - missing_words)] * (len(draws) - missing_votes)

    defense = WrongShapeVoter(victim, seed=0)
    for method in (defense, defense.certify):
        with pytest.raises(td.ConformanceError, match=r"must return \d+ votes of 3 words each"):
            method(["a good film"])
    with pytest.raises(td.ConformanceError, match="- votes: `randomize` must return") as exc_info:
        td.check_defense(WrongShapeVoter)
    # Workers send their errors to the parent process.
    assert str(pickle.loads(pickle.dumps(exc_info.value))) == str(exc_info.value)


def test_wrong_restore_count_raises_conformance_error(victim):
    class WrongCountRestorer(td.Restorer):
        def _restore(self, texts):
            return texts[1:]

    with pytest.raises(td.ConformanceError, match="must return 2 texts, but returned 1"):
        WrongCountRestorer(victim)(["a film", "a story"])
