"""Links from the figures of a table to the examples behind them.

A link is a URL fragment whose parameters are the names of the controls in `examples.html`.
"""

from collections.abc import Sequence
from urllib.parse import urlencode

from textattack_defenses.evaluation.results.report import Row
from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.runs import STAGES, Run, get_stage
from textattack_defenses.reporting.tables.formatting import UNDEFINED
from textattack_defenses.reporting.tables.model import Column, Table, TableCell

type _Filters = dict[str, str]


def build_row_links(
    table: Table, cells: Sequence[TableCell], runs: Sequence[Run], includes_run: bool
) -> list[str | None]:
    """Build the link of each cell in one row of a table.

    Args:
        table: The table.
        cells: One of its rows.
        runs: The runs that the table describes.
        includes_run: Whether the report has several runs, so that a link must name one.

    Returns:
        One URL fragment per cell, or None for a cell that no list of records explains.
    """
    pairs = list(zip(table.columns, cells, strict=True))
    names = {column.name: cell.text for column, cell in pairs if column.is_text}
    run = next((run for run in runs if run.name == names.get("Run")), runs[0])
    rows = [row for row in run.report.rows if row.defense == names.get("Defense")]
    links: list[str | None] = []
    for column, cell in pairs:
        is_figure = rows and not column.is_text and cell.text != UNDEFINED
        filters = _get_filters(table, column, cell, run, rows, names) if is_figure else None
        if filters is None:
            links.append(None)
            continue
        run_filter = {"run": run.name} if includes_run else {}
        class_filter = {"class": names["Class"]} if "Class" in names else {}
        filters = run_filter | {"defense": names["Defense"]} | filters | class_filter
        values = {name: escape_invisible_characters(value) for name, value in filters.items()}
        links.append(f"#examples?{urlencode(values)}")
    return links


def _get_filters(
    table: Table, column: Column, cell: TableCell, run: Run, rows: list[Row], names: dict[str, str]
) -> _Filters | None:
    """Return the filters that select a figure's records among the `rows` of its defense."""
    if cell.source:
        return _get_row_filters(cell.source[1])
    threat_model = names.get("Threat model")
    if table.key == "origins":
        rows = [row for row in rows if row.attack in run.worst_cases]
        row = next(row for row in rows if threat_model in (None, run.worst_cases[row.attack]))
        filters = _get_row_filters(row) | {"result": "adversarial", "origin": column.name}
        return None if cell.text == "0" else filters
    if column.name in ("Clean", "Clean recall"):
        return {"setting": "Clean"}
    rows = [row for row in rows if threat_model in (None, row.threat_model)]
    if column.name.startswith("Certified"):
        rows = [row for row in rows if column.name in ("Certified", _get_certified_name(row))]
        rows = [row for row in rows if row.certified_accuracy is not None]
        return _get_row_filters(rows[-1]) | {"only": "certified"} if rows else None
    if table.key == "classes" and column.name in STAGES:
        rows = [row for row in rows if get_stage(row) == column.name]
        rows = [row for row in rows if cell.detail in ("", row.attack)]
        return _get_row_filters(rows[0]) if rows else None
    return None


def _get_row_filters(row: Row) -> _Filters:
    return {"attack": row.attack, "setting": get_stage(row)}


def _get_certified_name(row: Row) -> str:
    return f"Certified [{row.threat_model}]"
