"""A report's tables for `\\input` in a LaTeX document that loads booktabs and graphicx."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from textattack_defenses.reporting.characters import escape_invisible_characters
from textattack_defenses.reporting.runs import Run
from textattack_defenses.reporting.tables.builders import build_overview_tables, build_run_tables
from textattack_defenses.reporting.tables.formatting import format_bounds
from textattack_defenses.reporting.tables.model import ORACLE_MARK, VIOLATION_MARK, Table, TableCell
from textattack_defenses.reporting.tables.run_metadata import format_run_summary

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # At the start of a row, these would be parsed as options of the preceding command.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        ORACLE_MARK: r"\dag{}",
        VIOLATION_MARK: r"\ddag{}",
    }
)
_PACKAGE_COMMENT = r"% Needs \usepackage{booktabs,graphicx}."
# A float cannot break across pages.
_MAX_ROWS_PER_FLOAT = 20


def format_latex(runs: Sequence[Run], title: str) -> str:
    """Format the tables of runs as LaTeX floats.

    Args:
        runs: The runs to report.
        title: The title, which is written as a comment.

    Returns:
        LaTeX source without a preamble, with the warnings as comments.
    """
    lines = [f"% {escape_invisible_characters(title)}", _PACKAGE_COMMENT]
    if len(runs) > 1:
        for table in build_overview_tables(runs):
            lines += _format_floats(table, "all", "")
    for run_number, run in enumerate(runs, 1):
        lines += [
            f"% Warning: {escape_invisible_characters(warning)}" for warning in run.report.warnings
        ]
        for table in build_run_tables(run):
            lines += _format_floats(table, f"run{run_number}", f" {format_run_summary(run)}")
    return "\n".join(lines) + "\n"


def format_latex_table(table: Table) -> str:
    """Format `table` as LaTeX floats, with the label `tab:compare-` and its key."""
    return "\n".join([_PACKAGE_COMMENT, *_format_floats(table, "compare", "")]) + "\n"


def _escape_text(text: str) -> str:
    return escape_invisible_characters(text).translate(_ESCAPES).replace("--", "-{}-{}")


def _format_floats(table: Table, label_prefix: str, caption_suffix: str) -> Iterator[str]:
    for float_index, rows in enumerate(batched(table.rows, _MAX_ROWS_PER_FLOAT, strict=False)):
        yield ""
        yield r"\begin{table}[tbp]"
        yield r"\centering\small"
        if float_index:
            yield rf"\caption{{{table.title}, continued.}}"
        else:
            caption = " ".join([*table.conclusions, table.caption]) + caption_suffix
            yield rf"\caption{{{_escape_text(caption)}}}"
            yield rf"\label{{tab:{label_prefix}-{table.key}}}"
        yield r"\smallskip"
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from _format_tabular(table, rows)
        yield "}"
        for note in table.notes:
            yield rf"\par\smallskip{{\footnotesize\raggedright {_escape_text(note)}\par}}"
        yield r"\end{table}"


def _format_tabular(table: Table, rows: Sequence[Sequence[TableCell]]) -> Iterator[str]:
    alignment = "".join("l" if column.is_text else "r" for column in table.columns)
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    if table.column_groups:
        headings, rules, first_column = [], [], 1
        for group, span in table.column_groups:
            headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_escape_text(group)}}}")
            if group:
                rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + span - 1}}}")
            first_column += span
        yield _format_row(headings)
        yield " ".join(rules)
    yield _format_row(_escape_text(column.name) for column in table.columns)
    yield r"\midrule"
    for row in rows:
        yield _format_row(map(_format_value, row))
        if any(cell.interval for cell in row):
            yield _format_row(map(_format_interval, row)) + "[2pt]"
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _format_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_value(cell: TableCell) -> str:
    text = _escape_text(cell.text) if cell.fraction is None else _typeset_minus(cell.text)
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    mark = _escape_text(cell.footnote_mark)
    return rf"{text}\textsuperscript{{{mark}}}" if mark else text


def _format_interval(cell: TableCell) -> str:
    if cell.interval is None:
        return ""
    low, high = map(_typeset_minus, format_bounds(cell.interval))
    text = f"[{low}, {high}] {cell.count_text}".rstrip()
    return rf"{{\scriptsize {text}}}"


def _typeset_minus(number: str) -> str:
    return number.replace("-", "$-$")
