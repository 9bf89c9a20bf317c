"""A loaded defense returns the same results to concurrent and to sequential calls."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

import pytest

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.registry import DEFENSES
from textattack_defenses.specs import get_option_names
from textattack_defenses.victims.context import count_passes

pytestmark = pytest.mark.filterwarnings("ignore::textattack_defenses.errors.ResultWarning")

THREAD_COUNT = 4
# Each batch has a text longer than the tiny model's window, which changes its truncation setting.
BATCHES = [
    [text, f"an estimable flim {index}", f"{text} and a tedious story " * 6]
    for index, (text, _) in enumerate(toys.TEST[:12])
]
ATTACKED = [(text.replace("good", "estimable"), 1) for text, _ in toys.TRAIN if "good" in text]
ATTACKED += [(text.replace("dull", "tedious"), 0) for text, _ in toys.TRAIN if "dull" in text]


def inspect_and_count_passes(defense, texts):
    with count_passes() as counter:
        return defense.inspect(texts), counter[defense.bare]


@pytest.fixture(autouse=True)
def short_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(scope="module", params=DEFENSES)
def saved_directory(request, tiny_model, tmp_path_factory):
    name = request.param
    test_options = {
        "synonyms": toys.SYNONYMS,
        "encoder": tiny_model(),
        "training_words": 600,
        "threshold": 0.12,
        "votes": 3,
        "positive_label": 1,
    }
    options = {
        key: test_options[key] for key in get_option_names(DEFENSES[name]) if key in test_options
    }
    model = (
        tiny_model() if issubclass(DEFENSES[name], td.RDE | td.Retrainer) else toys.score_sentiment
    )
    defense = td.build_defense(name, model, seed=0, **options)
    directory = tmp_path_factory.mktemp("saved") / name
    defense.fit(toys.TRAIN, attacked=ATTACKED).save(directory)
    return directory


@pytest.mark.parametrize("victim_type", ["toy", "hugging-face"])
@pytest.mark.slow
def test_concurrent_inspect_matches_sequential_verdicts_and_pass_count(
    saved_directory, victim_type, tiny_model
):
    if victim_type == "toy" and issubclass(DEFENSES[saved_directory.name], td.RDE | td.Retrainer):
        pytest.skip("The toy model has no hidden state and no weights.")
    model = toys.score_sentiment if victim_type == "toy" else tiny_model()
    # Separate copies, so that the threads also race to initialize lazily computed state.
    sequential_defense, concurrent_defense = (
        td.load_defense(saved_directory, model),
        td.load_defense(saved_directory, model),
    )
    expected = [inspect_and_count_passes(sequential_defense, batch) for batch in BATCHES]

    barrier = threading.Barrier(THREAD_COUNT)
    with ThreadPoolExecutor(THREAD_COUNT, initializer=barrier.wait, initargs=(60,)) as pool:
        actual = list(pool.map(partial(inspect_and_count_passes, concurrent_defense), BATCHES))

    for (verdicts, pass_count), (expected_verdicts, expected_count) in zip(
        actual, expected, strict=True
    ):
        assert pass_count == expected_count
        for verdict, expected_verdict in zip(verdicts, expected_verdicts, strict=True):
            for field, value in asdict(expected_verdict).items():
                assert getattr(verdict, field) == pytest.approx(value, abs=1e-5), field
