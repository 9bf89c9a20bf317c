"""A report's tables and warnings as GitHub Flavored Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.runs import Run
from textattack_defenses.reporting.tables.builders import build_overview_tables, build_run_tables
from textattack_defenses.reporting.tables.formatting import format_estimate, format_table
from textattack_defenses.reporting.tables.model import Table, TableCell
from textattack_defenses.reporting.tables.run_metadata import format_run_summary

# A pipe is special only in a table, where `format_table` escapes it.
_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>&~$#]")


def format_markdown(runs: Sequence[Run], title: str) -> str:
    """Format the tables and warnings of runs as Markdown.

    Args:
        runs: The runs to report.
        title: The top-level heading.

    Returns:
        A document with one section per run.
    """
    blocks = [f"# {_escape_text(title)}"]
    if len(runs) > 1:
        blocks.append("## All runs")
        for table in build_overview_tables(runs):
            blocks += _format_table_blocks(table)
    for run in runs:
        blocks += [f"## {_escape_text(run.name)}", _escape_text(format_run_summary(run))]
        blocks += [f"**Warning:** {_escape_text(warning)}" for warning in run.report.warnings]
        for table in build_run_tables(run):
            blocks += [f"### {table.title}", *_format_table_blocks(table)]
    return "\n\n".join(blocks) + "\n"


def format_markdown_table(table: Table) -> str:
    """Format `table` with its conclusions, caption and notes, and without a heading."""
    return "\n\n".join(_format_table_blocks(table)) + "\n"


def _escape_text(text: str) -> str:
    return _SPECIAL_CHARACTERS.sub(r"\\\g<0>", escape_invisible_characters(text))


def _format_table_blocks(table: Table) -> Iterator[str]:
    header = [_escape_text(f"{column.group} {column.name}".strip()) for column in table.columns]
    rows = [list(map(_format_cell, row)) for row in table.rows]
    text_column_count = len(list(takewhile(lambda column: column.is_text, table.columns)))
    yield from map(_escape_text, [*table.conclusions, table.caption])
    yield format_table(header, rows, text_column_count)
    yield from map(_escape_text, table.notes)


def _format_cell(cell: TableCell) -> str:
    text = format_estimate(cell.fraction, cell.interval) if cell.interval else cell.text
    text = f"**{_escape_text(text)}**" if cell.is_best else _escape_text(text)
    return f"{text}{_escape_text(cell.footnote_mark)} {cell.count_text}".rstrip()
