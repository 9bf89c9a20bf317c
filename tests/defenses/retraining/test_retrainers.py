"""Defenses that fine-tune a copy of the victim."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import textattack_defenses as td
from tests.support import tiny_models, toys
from textattack_defenses.attacks.evasion.perturbation_sets import CharacterEdits, Obfuscations
from textattack_defenses.attacks.views import Softened, shared_draws
from textattack_defenses.defenses.retraining.retrainer import Retrainer
from textattack_defenses.neural.checkpoints import Checkpoint
from textattack_defenses.training import fine_tuning
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.word_cnn import CNNVictim, WordCNN
from textattack_defenses.victims.context import count_passes

TEXTS, LABELS = map(list, zip(*toys.TEST, strict=True))
OPTIONS = {"epochs": 4, "batch_size": 8, "learning_rate": 0.003, "original_weight": 0, "seed": 0}
# Neither synonym occurs in the training texts.
SYNONYMS = {word: ["estimable"] for word in ("good", "great", "lovely")}
SYNONYMS |= {word: ["tedious"] for word in ("bad", "dull", "awful")}
ATTACKED = [
    text.replace(word, SYNONYMS[word][0]) for text in TEXTS for word in SYNONYMS if word in text
]
VOCABULARY = sorted({word for text in [*dict(toys.TRAIN), *ATTACKED] for word in text.split()})


class RecordingRetrainer(Retrainer):
    key = "recording"

    def __init__(self, victim, **options):
        super().__init__(victim, **options)
        self.batches, self.interrupt_step = [], None

    def compute_loss(self, model, texts, labels):
        if len(self.batches) == self.interrupt_step:
            raise KeyboardInterrupt
        self.batches.append(list(zip(texts, labels.tolist(), strict=True)))
        return torch.nn.functional.cross_entropy(model(texts), labels) * model.generator.random()


def build_cnn(vocabulary=VOCABULARY):
    torch.manual_seed(0)
    return CNNVictim(WordCNN(0.3 * torch.randn(len(vocabulary) + 2, 16), 2), vocabulary, None)


def compute_accuracy(model, texts):
    return np.equal(model.predict(texts), LABELS).mean()


def build_advtrain(victim, spec="advtrain", **options):
    return td.build_defense(spec, victim, **{"synonyms": SYNONYMS, **OPTIONS, **options})


@pytest.fixture(scope="module")
def original():
    return build_cnn()


@pytest.fixture(scope="module")
def stack(original):
    return build_advtrain(original, "rsv:votes=3+advtrain").fit(toys.TRAIN)


@pytest.fixture
def pipeline():
    texts, labels = zip(*toys.TRAIN, strict=True)
    estimator = make_pipeline(CountVectorizer(), SGDClassifier("log_loss", alpha=0.01))
    return estimator.fit(texts, [["ham", "spam"][label] for label in labels])


@pytest.mark.parametrize("name", ["advtrain", "freelb", "flooding"])
@pytest.mark.parametrize("arch", ["cnn", pytest.param("bert", marks=pytest.mark.slow)])
def test_retrainer_learns_labels_and_leaves_original_unchanged(tiny_model, name, arch):
    victim = build_cnn() if arch == "cnn" else td.load_victim(tiny_model())
    before = victim.logits(TEXTS)
    options = OPTIONS | ({"synonyms": {"film": ["movie"]}} if name == "advtrain" else {})
    defense = td.build_defense(name, victim, **options | {"epochs": 8}).fit(toys.TRAIN)
    assert compute_accuracy(victim, TEXTS) < 0.8 < compute_accuracy(defense, TEXTS)
    victim.model.eval()
    np.testing.assert_array_equal(victim.logits(TEXTS), before)
    defense.save("saved")
    np.testing.assert_allclose(td.load_defense("saved", victim)(TEXTS), defense(TEXTS), atol=1e-6)


def test_advtrain_classifies_substitutions_that_plain_training_misses(original):
    plain = td.build_defense("flooding:level=0", original, **OPTIONS).fit(toys.TRAIN)
    defense = build_advtrain(plain.bare, epochs=8).fit(toys.TRAIN)
    assert compute_accuracy(plain, ATTACKED) < 0.8
    assert compute_accuracy(defense, ATTACKED) == compute_accuracy(defense, TEXTS) == 1


@pytest.mark.parametrize("perturbations", ["obfuscation", CharacterEdits(), Obfuscations()])
def test_advtrain_accepts_perturbation_set_and_saves(original, perturbations):
    defense = build_advtrain(original, perturbations=perturbations, epochs=1).fit(toys.TRAIN)
    assert not np.allclose(
        defense(TEXTS), build_advtrain(original, epochs=1).fit(toys.TRAIN)(TEXTS)
    )
    defense.save("saved")
    loaded = td.load_defense("saved", original)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(defense))(TEXTS), loaded(TEXTS))
    if not isinstance(perturbations, str):
        with pytest.raises(td.InputError, match="was not saved with this defense"):
            loaded.fit(toys.TRAIN)


def test_retrainer_under_voter_trains_on_fresh_samples(original):
    retrainer = RecordingRetrainer(original, epochs=2, batch_size=48, seed=0)
    synonyms = {"film": ["picture", "flick", "feature"]}
    voter = td.RSV(retrainer, synonyms=synonyms, rate=1, protected=0, votes=5, seed=7)
    voter.fit(toys.TRAIN)
    first, second = (sorted(text for text, _ in batch) for batch in retrainer.batches)
    assert {"picture", "flick", "feature"} <= set(" ".join(first).split())
    assert first != second
    assert (voter.seed, voter.votes, voter.model) == (7, 5, retrainer.bare.model)


def test_retrainer_labels_plain_texts_with_victim_and_matches_label_names(original):
    retrainer = RecordingRetrainer(original, epochs=1, seed=0).fit(TEXTS)
    assert dict(retrainer.batches[0]) == dict(zip(TEXTS, original.predict(TEXTS), strict=True))
    named = td.load_victim(original, label_names=["up", "down"])
    retrainer = RecordingRetrainer(named, epochs=1, seed=0).fit([("a", "down"), ("b", "up")])
    assert dict(retrainer.batches[0]) == {"a": 1, "b": 0}


def test_original_weight_averages_retrained_and_original_weights(original):
    retrained, averaged = (
        build_advtrain(original, epochs=1, original_weight=weight).fit(toys.TRAIN).model.vectors
        for weight in (0, 0.25)
    )
    assert not torch.allclose(retrained, averaged)
    torch.testing.assert_close(averaged, 0.75 * retrained + 0.25 * original.model.vectors)


def test_second_fit_starts_from_original(original):
    defense = build_advtrain(original, epochs=1)
    first = defense.fit(toys.TRAIN)(TEXTS)
    np.testing.assert_allclose(defense.fit(toys.TRAIN)(TEXTS), first, atol=1e-5)


def test_attacker_views_use_retrained_copy_with_separate_cache_and_passes(original, stack):
    retrained = stack.bare
    assert retrained is stack.reseeded(1).bare is shared_draws(stack).bare is Softened(stack).bare
    with count_passes() as passes:
        assert not np.allclose(original(TEXTS), retrained(TEXTS), atol=0.01)
        assert (passes[original], passes[retrained]) == (len(TEXTS), len(TEXTS))
        stack.inspect(["another good film"])
        assert passes[original] == len(TEXTS) < passes[retrained]


def test_gradients_are_those_of_retrained_copy(tiny_model):
    victim = td.load_victim(tiny_model())
    defense = td.build_defense("flooding", victim, **OPTIONS | {"epochs": 1}).fit(toys.TRAIN)
    models = defense, defense.bare, victim
    layer, bare, before = (model.get_grad(TEXTS[0])["gradient"] for model in models)
    np.testing.assert_array_equal(layer, bare)
    assert not np.allclose(layer, before)


def test_operating_point_carries_over_and_is_saved(original):
    victim = td.load_victim(original, positive_label=1, threshold=0.999999)
    defense = td.build_defense("flooding", victim, **OPTIONS).fit(toys.TRAIN)
    assert not any(defense.predict(TEXTS))
    assert any(defense.bare.with_operating_point(None).predict(TEXTS))
    defense.save("saved")
    np.testing.assert_array_equal(td.load_defense("saved", original)(TEXTS), defense(TEXTS))


@pytest.mark.slow
def test_multi_label_victim_is_trained_on_selected_label():
    names = {0: "other", 1: "toxic", 2: "rest"}
    network = tiny_models.build_model(id2label=names, problem_type="multi_label_classification")
    victim = HuggingFaceVictim(network, tiny_models.build_tokenizer())
    victim = td.load_victim(victim, positive_label="toxic", threshold=0.7)
    defense = td.build_defense("freelb:steps=2", victim, **OPTIONS | {"epochs": 8}).fit(toys.TRAIN)
    assert compute_accuracy(victim, TEXTS) < 0.8 < compute_accuracy(defense, TEXTS)


@pytest.mark.parametrize(("interval_seconds", "repeated_step_count"), [(0, 0), (1e9, 2)])
def test_interrupted_fit_resumes_to_same_weights(
    original, monkeypatch, interval_seconds, repeated_step_count
):
    create_checkpoint = partial(Checkpoint, interval_seconds=interval_seconds)
    monkeypatch.setattr(fine_tuning, "Checkpoint", create_checkpoint)

    def fit_stack(interrupt_step=None, **options):
        layer = RecordingRetrainer(original, checkpoints="checkpoints", **OPTIONS | options)
        layer.interrupt_step = interrupt_step
        td.RSV(layer, synonyms=toys.SYNONYMS, protected=0, seed=0).fit(toys.TRAIN)
        return layer

    expected = fit_stack()
    with pytest.raises(KeyboardInterrupt):
        fit_stack(8)
    assert len(fit_stack(learning_rate=0.001).batches) == 24
    resumed = fit_stack()
    assert resumed.batches == expected.batches[8 - repeated_step_count :]
    np.testing.assert_allclose(resumed(TEXTS), expected(TEXTS), atol=1e-5)
    assert not list(Path("checkpoints").iterdir())


def test_fit_reports_corrupt_checkpoint(original):
    retrainer = RecordingRetrainer(original, checkpoints="checkpoints", **OPTIONS)
    retrainer.interrupt_step = 7
    with pytest.raises(KeyboardInterrupt):
        retrainer.fit(toys.TRAIN)
    [path] = Path("checkpoints").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(td.InputError, match="truncated or corrupt"):
        retrainer.fit(toys.TRAIN)


def test_load_defense_rejects_other_victim(stack, tiny_model):
    stack.save("saved")
    for victim in (build_cnn(VOCABULARY[::-1]), tiny_model()):
        with pytest.raises(td.InputError, match="was not retrained from"):
            td.load_defense("saved", victim)


def test_advtrain_refits_pipeline_and_saves_without_pickle(pipeline):
    victim = td.load_victim(pipeline, positive_label="spam", threshold=0.6)
    defense = build_advtrain(victim, epochs=None).fit(toys.TRAIN)
    assert compute_accuracy(victim, ATTACKED) < 0.8
    assert compute_accuracy(defense, ATTACKED) == compute_accuracy(defense, TEXTS) == 1
    assert "tedious" not in pipeline[0].vocabulary_
    assert defense.bare.operating_point == victim.operating_point
    defense.save("saved")
    assert {path.suffix for path in Path("saved").iterdir()} == {".json"}
    np.testing.assert_array_equal(td.load_defense("saved", pipeline)(ATTACKED), defense(ATTACKED))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("advtrain+rsv", "must be the last layer"),
        ("advtrain:epochs=0", "epochs must be an integer"),
        ("advtrain:max_perturbed=25", "max_perturbed must be a number"),
        ("advtrain:perturbations=3", "must be a name or a PerturbationSet"),
        ("flooding:level=-1", "level must be a number"),
        ("freelb:checkpoints=directory", "needs `seed`"),
    ],
)
def test_build_defense_reports_invalid_retrainer(original, spec, message):
    with pytest.raises(td.InputError, match=message):
        td.build_defense(spec, original)


def test_retrainer_rejects_victim_without_gradients_and_single_class(victim, pipeline, original):
    for name, model in (("advtrain", victim), ("freelb", pipeline)):
        with pytest.raises(td.InputError, match="needs the gradients"):
            td.build_defense(name, model)
    with pytest.raises(td.InputError, match="contains one class"):
        build_advtrain(original).fit([("a good film", 1), ("a great film", 1)])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::textattack_defenses.ResultWarning")
def test_evaluate_attacks_original_under_sae_and_copy_under_tae_and_resumes(original):
    victim = td.build_defense("flooding:level=0", original, **OPTIONS).fit(toys.TRAIN).bare
    spec = "advtrain:epochs=8,batch_size=8,learning_rate=0.003"
    options = {"synonyms": SYNONYMS, "examples": 8, "out": "run", "progress": False}
    evaluate = partial(td.evaluate, victim, toys.TEST, train=toys.TRAIN, defenses=[spec], **options)
    report = evaluate()
    bare, sae, tae = (
        [record for record in report.records if (record.defense, record.setting) == cell]
        for cell in (("none", "sae"), (spec, "sae"), (spec, "tae"))
    )
    assert "successful" in {record.outcome for record in bare}
    assert [record.perturbed for record in sae] == [record.perturbed for record in bare]
    [directory] = Path("run/defenses").iterdir()
    perturbed = [record.perturbed for record in tae]
    observed = [record.on_perturbed.probabilities for record in tae]
    np.testing.assert_allclose(observed, td.load_defense(directory, victim)(perturbed), atol=1e-5)
    assert not np.allclose(observed, victim(perturbed), atol=0.01)
    assert all(record.victim_passes for record in tae)
    assert evaluate().records == report.records
