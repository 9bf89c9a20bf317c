"""Removal of the formula escapes from a CSV file that `export` wrote."""

from collections.abc import Iterator
from dataclasses import replace

from textattack_defenses.data.tables import Row, Table
from textattack_defenses.text.spreadsheet import unescape_formula

#: A row with "true" in this column has an apostrophe before each cell that could start a formula.
#: In any other row, a leading apostrophe is part of the text.
ESCAPE_COLUMN = "formulas_escaped"


def unescape_table(table: Table) -> Table:
    """Restore the cells of the rows that `ESCAPE_COLUMN` marks.

    Args:
        table: A table of delimited text.

    Returns:
        `table` itself if it has no such column.
    """
    if ESCAPE_COLUMN not in table.columns:
        return table

    def generate_rows() -> Iterator[Row]:
        for row_number, row in table.rows:
            if str(row[ESCAPE_COLUMN]).lower() == "true":
                yield row_number, {name: unescape_formula(str(cell)) for name, cell in row.items()}
            else:
                yield row_number, row

    return replace(table, rows=generate_rows())
