"""Figures 1 and 3: random substitution, and RS&V's settings, against TextFooler on AG's News."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import textattack_defenses as td
from benchmarks.experiment import Experiment
from benchmarks.tables import select_records
from textattack_defenses.defenses.voting.voter import Draws
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.storage import read_json, write_json

_SEED_COUNT = 5
_RATES = [step / 10 for step in range(11)]
#: The axis label and the values of each RS&V option.
_SWEEPS: dict[str, tuple[str, Sequence[float]]] = {
    "rate": ("Substitution rate p", _RATES),
    "votes": ("Votes k", [1, 2, 3, 5, 10, 15, 20, 25, 30]),
    "protected": ("Protected share s", [0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1]),
}

#: For clean and for attacked texts, the accuracy and its standard error at each point.
type Curves = dict[str, list[list[float]]]


class _UnknownWordVoter(td.Voter):
    """Figure 1's baseline noise, which replaces a fraction of the words with an unknown token."""

    def __init__(self, victim: td.Victim, *, rate: float) -> None:
        super().__init__(victim, votes=1)
        self.rate = rate

    @override
    def randomize(self, words: Sequence[str], draws: Draws) -> Sequence[Sequence[str]]:
        is_replaced = draws[..., 0].argsort(axis=1).argsort(axis=1) < round(len(words) * self.rate)
        return np.where(is_replaced, "unkunk", np.array(words, dtype=object)).tolist()


class SweepRunner:
    """Scores defenses on TextFooler's results against the Word-CNN on AG's News.

    As in the paper, only the examples that the victim classifies correctly are used.

    Args:
        experiment: The source of the data, the victim and the run.
        defenses: The defenses of Table 2, so that its run is reused.
    """

    def __init__(self, experiment: Experiment, defenses: tuple[str, ...]) -> None:
        self.experiment = experiment
        report = experiment.run_attack("ag-news", "cnn", "textfooler", defenses)
        self.run_directory = Path(str(report.folder))
        self.records = [
            record for record in select_records(report, BARE_VICTIM) if record.outcome != "skipped"
        ]
        self.victim = experiment.load_victim("ag-news", "cnn")
        self.train = experiment.load_training_data("ag-news")

    def fit_rsv(self, **options: float) -> td.Defense:
        """Fit RS&V on the training data.

        Args:
            **options: The options that differ from the paper's.

        Returns:
            The fitted defense.
        """
        spec = "rsv:" + ",".join(f"{name}={value}" for name, value in options.items())
        return self.experiment.build_defense(spec, "ag-news", self.victim).fit(self.train)

    def run_sweep(
        self, name: str, values: Sequence[float], build_defense: Callable[[float], td.Defense]
    ) -> Curves:
        """Measure the accuracy at each value of a parameter, or load the cached result.

        Args:
            name: The sweep's cache key in the run directory.
            values: The parameter's values.
            build_defense: Builds the defense for one value.

        Returns:
            The accuracies in percent, with their standard errors.
        """
        path = self.run_directory / f"sweep-{name}.json"
        if not path.exists():
            texts_by_curve = {
                "clean": [record.original for record in self.records],
                "attacked": [record.perturbed for record in self.records],
            }
            labels = [record.label for record in self.records]
            seeds = range(1, _SEED_COUNT + 1)
            curves: Curves = {curve_name: [] for curve_name in texts_by_curve}
            for defense in map(build_defense, values):
                for curve_name, texts in texts_by_curve.items():
                    predictions = [defense.reseeded(seed).predict(texts) for seed in seeds]
                    accuracies = 100 * np.equal(predictions, labels).mean(axis=0)
                    standard_error = accuracies.std() / np.sqrt(len(accuracies))
                    curves[curve_name].append([accuracies.mean(), standard_error])
            write_json(path, curves)
        return read_json(path)


def _plot_curves(
    axes: Axes, values: Sequence[float], curves: Curves, color: str, label_prefix: str = ""
) -> None:
    for (name, points), style in zip(curves.items(), ("o-", "s--"), strict=True):
        mean, standard_error = np.transpose(points)
        axes.plot(values, mean, style, color=color, markersize=3.5, label=label_prefix + name)
        low, high = mean - 1.96 * standard_error, np.minimum(100, mean + 1.96 * standard_error)
        axes.fill_between(values, low, high, color=color, alpha=0.15, linewidth=0)
    axes.set_ylim(0, 102)
    axes.grid(alpha=0.3)


def _save_figure(figure: Figure, title: str, runner: SweepRunner, file_name: str) -> str:
    figure.axes[0].set_ylabel("Accuracy (%)")
    figure.axes[0].legend(loc="lower center", fontsize=9)
    subtitle = f"{len(runner.records)} correctly classified texts, {_SEED_COUNT} seeds, 95% bands"
    figure.suptitle(f"{title}\nWord-CNN, AG's News, TextFooler; {subtitle}", fontsize=9)
    path = runner.experiment.output_directory / file_name
    figure.savefig(path, dpi=130)
    return f"Wrote {path}."


def plot_figure_1(runner: SweepRunner) -> str:
    """Plot the accuracy against the rate of random replacement, without voting.

    Args:
        runner: Measures the accuracies.

    Returns:
        A message with the image's path.
    """
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    noise_types: dict[str, tuple[str, Callable[[float], td.Defense]]] = {
        "unknown": ("tab:blue", lambda rate: _UnknownWordVoter(runner.victim, rate=rate)),
        "synonym": ("tab:red", lambda rate: runner.fit_rsv(votes=1, rate=rate)),
    }
    for name, (color, build_defense) in noise_types.items():
        curves = runner.run_sweep(name, _RATES, build_defense)
        _plot_curves(axes, _RATES, curves, color, f"{name} words, ")
    axes.set_xlabel("Share of words replaced")
    title = "One round of random replacement, with no vote"
    return _save_figure(figure, title, runner, "figure-1.png")


def plot_figure_3(runner: SweepRunner) -> str:
    """Plot RS&V's accuracy against each of its three options.

    Args:
        runner: Measures the accuracies.

    Returns:
        A message with the image's path.
    """

    def fit_with_option(option: str, value: float) -> td.Defense:
        return runner.fit_rsv(**{option: value})

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(_SWEEPS), sharey=True)
    for axes, (option, (label, values)) in zip(panels, _SWEEPS.items(), strict=True):
        curves = runner.run_sweep(option, values, partial(fit_with_option, option))
        _plot_curves(axes, values, curves, "tab:red")
        axes.set_xlabel(label)
    title = "RS&V with one setting varied from p = 0.6, k = 25, s = 0.02"
    return _save_figure(figure, title, runner, "figure-3.png")
