"""The success rate of resubmitting one text to a defense that reseeds for each request."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.stats import hypergeom

from textattack_defenses.attacks.threat_models.criteria import Criterion, Misclassification
from textattack_defenses.attacks.views import reseed_model
from textattack_defenses.errors import InputError, check_count
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.context import use_seed
from textattack_defenses.victims.loading import VictimSource, load_victim
from textattack_defenses.victims.outputs import Scores


def resubmission_success(
    model: VictimSource,
    texts: Iterable[Text],
    labels: Iterable[int],
    *,
    tries: int = 10,
    draws: int | None = None,
    seed: int = 0,
    criterion: Callable[[int], Criterion] = Misclassification,
) -> Scores:
    """Estimate the probability that at least one of `tries` submissions of a text succeeds.

    The estimate is unbiased: it is the fraction of all subsets of `tries` out of `draws` fresh
    seeds that contain a success.

    Args:
        model: The model that receives the texts.
        texts: The submitted texts.
        labels: The true class of each text.
        tries: The number of submissions per text.
        draws: The number of seeds to evaluate, at least `tries`. Defaults to `2 * tries`.
        seed: The seed from which those seeds are derived.
        criterion: A function from a true class to its `Criterion`.

    Returns:
        One probability per text.

    Raises:
        InputError: If a count is out of range, or `texts` and `labels` differ in length.
    """
    check_count("tries", tries)
    draws = 2 * tries if draws is None else draws
    check_count("draws", draws, minimum=tries)
    texts, criteria = to_texts(texts), list(map(criterion, labels))
    if len(texts) != len(criteria):
        raise InputError(f"`texts` has {len(texts)} items, but `labels` has {len(criteria)}.")
    victim = load_victim(model)
    success_counts = np.zeros(len(texts), dtype=int)
    with use_seed(seed, "resubmit"):
        for draw_index in range(draws if texts else 0):
            outputs = reseed_model(victim, seed, "resubmit", draw_index).query(texts)
            success_counts += [criteria[i].is_success(outputs[i])[0] for i in range(len(texts))]
    return 1 - hypergeom.pmf(0, draws, success_counts, tries)
