"""Tables 2, 3 and 4, the published logs, and HLA without a perturbation limit, each as Markdown."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import textattack_defenses as td
from benchmarks.experiment import SEED, Experiment
from benchmarks.rsv_paper import published
from benchmarks.tables import format_mean, select_records
from textattack_defenses.data.presets import SAMPLE_VICTIM
from textattack_defenses.defenses.restoration.restorer import VALIDATION_FRACTION
from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.reporting.tables.formatting import (
    UNDEFINED,
    format_integer,
    format_metric,
    format_percent,
    format_table,
)
from textattack_defenses.text.pairs import Text
from textattack_defenses.text.words import TokenizedText, split_words

_CALIBRATION_TEXT_COUNT = 200
_DISPLAYED_SAMPLE_COUNT = 3
#: The column header of each metric that is averaged over the attacks.
_DETECTION_HEADERS = {
    "detection_f1": "Mean",
    "false_positive_rate": "False alarms",
    "detection_f1_against_failed": "Authors' F1",
}


def build_table_2(
    experiment: Experiment,
    dataset: str,
    architecture: str,
    attacks: Sequence[str],
    defenses: tuple[str, ...],
) -> str:
    """Build one block of Table 2: accuracy and detection F1 under SAE.

    Args:
        experiment: The source of the data, the victims and the runs.
        dataset: The data set's name.
        architecture: The victim's architecture.
        attacks: The attacks' names.
        defenses: Each defense's name and options.

    Returns:
        A Markdown section.
    """
    reports = {
        attack: experiment.run_attack(dataset, architecture, attack, defenses) for attack in attacks
    }
    accuracy_rows, detection_rows = [], []
    for defense in (BARE_VICTIM, *defenses):
        rows = [report.row(defense, attack) for attack, report in reports.items()]
        example_accuracies = np.mean(
            [
                [record.accuracy_fresh for record in select_records(report, defense)]
                for report in reports.values()
            ],
            axis=0,
        )
        cells = [format_metric(row, "accuracy_fresh") for row in rows]
        clean_cell = format_metric(rows[0], "clean_accuracy")
        accuracy_rows.append([defense, clean_cell, *cells, format_mean(example_accuracies)])
        paper_row = published.TABLE_2.get((dataset, architecture, defense))
        has_all_attacks = set(attacks) == set(published.ATTACKS)
        if paper_row:
            paper_cells = [paper_row[column] for column in ("clean", *attacks)]
            paper_mean = paper_row["mean"] if has_all_attacks else UNDEFINED
            accuracy_rows.append(["*paper*", *paper_cells, paper_mean])
        if defense != BARE_VICTIM:
            means = (_format_metric_mean(rows, name) for name in _DETECTION_HEADERS)
            paper_f1 = paper_row["f1"] if paper_row and has_all_attacks else UNDEFINED
            f1_cells = (format_metric(row, "detection_f1") for row in rows)
            detection_rows.append([defense, *f1_cells, *means, paper_f1])
    bare_rows = [report.row(BARE_VICTIM, attack) for attack, report in reports.items()]
    accuracy_rows.append(["Queries", "", *(format_integer(row.queries) for row in bare_rows), ""])
    return "\n\n".join(
        [
            f"### {dataset}, {architecture}, SAE, {bare_rows[0].examples} examples",
            format_table(["Accuracy", "Clean", *attacks, "Mean"], accuracy_rows),
            format_table(
                ["F1", *attacks, *_DETECTION_HEADERS.values(), "*Paper's F1*"], detection_rows
            ),
        ]
    )


def _format_metric_mean(rows: Sequence[td.Row], name: str) -> str:
    values = [value for row in rows if (value := getattr(row, name)) is not None]
    return format_percent(float(np.mean(values)) if values else None)


def build_table_3(experiment: Experiment, defenses: tuple[str, ...]) -> str:
    """Build Table 3 from TextFooler's first success, regardless of the defenses' results on it.

    Args:
        experiment: The source of the data, the victims and the runs.
        defenses: Each defense's name and options.

    Returns:
        A Markdown section.
    """
    report = experiment.run_attack("ag-news", "cnn", "textfooler", defenses)
    record = next(
        record for record in select_records(report, BARE_VICTIM) if record.outcome == "successful"
    )
    victim = experiment.load_victim("ag-news", "cnn")

    def format_prediction(model: td.Victim, text: Text) -> str:
        [scores] = model([text])
        label_names = victim.label_names or range(len(scores))
        return f"{label_names[scores.argmax()]} {scores.max():.0%}"

    rows = [
        [
            "original",
            _highlight_edits(record.original, record.original),
            format_prediction(victim, record.original),
        ],
        [
            "attacked",
            _highlight_edits(record.original, record.perturbed),
            format_prediction(victim, record.perturbed),
        ],
    ]
    for spec in defenses:
        defense = experiment.load_defense(spec, "ag-news", "cnn", victim)
        for index, text in enumerate(_get_victim_inputs(defense, record.perturbed)):
            prediction = "" if index else format_prediction(defense, record.perturbed)
            rows.append(
                ["" if index else spec, _highlight_edits(record.perturbed, text), prediction]
            )
    return f"### Example {record.index} of AG's News, with each step's edits in bold\n\n" + (
        format_table(["Step", "Text", "Answer"], rows, text_column_count=3)
    )


def _get_victim_inputs(defense: td.Defense, text: Text) -> list[Text]:
    if isinstance(defense, td.Voter):
        return defense.sample_texts(text)[:_DISPLAYED_SAMPLE_COUNT]
    return [verdict.restored or text for verdict in defense.inspect([text])]


def _highlight_edits(before: Text, after: Text) -> str:
    """Format `after` with its substituted words in bold, if both texts have the same length."""
    tokenized = TokenizedText(after)
    old_words = split_words(before)
    if len(old_words) != len(tokenized):
        old_words = tokenized.words
    pairs = zip(old_words, tokenized.words, strict=True)
    marked = tokenized.join_words([new if old == new else f"**{new}**" for old, new in pairs])
    return " ".join(str(marked).replace("<", "&lt;").split())


def build_table_4(experiment: Experiment, attacks: Sequence[str], defenses: tuple[str, ...]) -> str:
    """Build Table 4: TAE against the Word-CNN on AG's News.

    Args:
        experiment: The source of the data, the victims and the runs.
        attacks: The attacks' names.
        defenses: Each defense's name and options.

    Returns:
        A Markdown section.
    """
    rows = []
    for attack in attacks:
        report = experiment.run_attack("ag-news", "cnn", attack, defenses, "tae")
        for row in report.rows:
            rows.append(
                [
                    attack,
                    row.defense,
                    format_percent(row.clean_accuracy),
                    format_metric(row, "accuracy_as_run"),
                    format_metric(row, "accuracy_fresh"),
                    published.TABLE_4.get(row.defense, {}).get(attack, UNDEFINED),
                    format_integer(row.queries),
                    format_integer(row.victim_passes),
                ]
            )
    header = ["Attack", "Defense", "Clean", "As run", "Fresh", "*Paper*", "Queries", "Passes"]
    title = f"### ag-news, cnn, TAE, {report.rows[0].examples} examples"
    return f"{title}\n\n{format_table(header, rows, text_column_count=2)}"


def build_unlimited_hla_table(experiment: Experiment) -> str:
    """Build the table of HLA on IMDB with no limit on the fraction of changed words.

    Args:
        experiment: The source of the data, the victims and the runs.

    Returns:
        A Markdown section.
    """
    report = experiment.run_attack("imdb", "cnn", "hla", (), max_perturbed=None)
    attacked = [record for record in report.records if record.outcome != "skipped"]
    is_successful = [record.outcome == "successful" for record in attacked]
    changed_fractions = [
        record.words_changed / record.words for record in attacked if record.outcome == "successful"
    ]
    cells = [
        str(len(attacked)),
        format_mean(is_successful),
        format_mean(changed_fractions) if changed_fractions else UNDEFINED,
        format_integer(report.rows[0].queries),
    ]
    header = ["Correct examples", "Flipped", "Words changed, if flipped", "Queries"]
    table = format_table(header, [cells], text_column_count=0)
    return f"### HLA with no perturbation limit: imdb, cnn\n\n{table}"


def _replay_log(
    experiment: Experiment, log_path: Path, architecture: str, defenses: tuple[str, ...]
) -> Iterator[list[str]]:
    """Yield a log's rows. Restorers are fitted with the CNN, and `gamma` is recalibrated."""
    dataset = "sst2" if log_path.name.startswith("sst2") else "ag-news"
    is_pretrained = (dataset, architecture) == ("sst2", "distilbert")
    victim = (
        td.load_victim(SAMPLE_VICTIM)
        if is_pretrained
        else experiment.load_victim(dataset, architecture)
    )
    fitted_defenses = {
        spec: experiment.load_defense(spec, dataset, "cnn", victim) for spec in defenses
    }
    train = experiment.load_training_data(dataset)
    for defense in fitted_defenses.values():
        if architecture != "cnn" and isinstance(defense, td.Restorer):
            validation = train.split(VALIDATION_FRACTION, SEED)[1]
            defense.calibrate(validation.sample(_CALIBRATION_TEXT_COUNT, SEED).texts)
    options = experiment.get_run_options(
        f"{log_path.name.partition('.')[0]}-{architecture}", defenses
    )
    report = td.evaluate(
        victim, attack_log=log_path, train=train, defenses=fitted_defenses, **options
    )
    for row in report.rows:
        is_bare = row.defense == BARE_VICTIM
        metrics = ("clean_accuracy", "accuracy_fresh", "detection_f1", "false_positive_rate")
        yield [
            row.attack if is_bare else "",
            row.defense,
            f"{row.fooled} of {row.examples}" if is_bare else "",
            *(format_metric(row, name) for name in metrics),
        ]


def build_log_table(
    experiment: Experiment, paths: Sequence[Path], architecture: str, defenses: tuple[str, ...]
) -> str:
    """Build the table of replayed TextAttack logs.

    Args:
        experiment: The source of the data, the victims and the runs.
        paths: The logs, whose names start with `sst2` or `ag_news`.
        architecture: The victim's architecture.
        defenses: Each defense's name and options.

    Returns:
        A Markdown section.
    """
    rows = [row for path in paths for row in _replay_log(experiment, path, architecture, defenses)]
    header = ["Log", "Defense", "Fool the victim", "Clean", "Restored", "F1", "False alarms"]
    return (
        f"### Published logs, {architecture}\n\n{format_table(header, rows, text_column_count=2)}"
    )
