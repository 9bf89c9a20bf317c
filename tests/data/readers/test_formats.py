"""Each variant of a file yields the expected examples, or an error that names the remedy."""

import csv
import datetime
import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import textattack_defenses as td

ROWS = [("good, really", 1), ("NA", 0), ("007", 1), ("null", 0), ('a "fine" café; yes', 1)]
NAMED_ROWS = [(text, ("neg", "pos")[label]) for text, label in ROWS]
HEADER = ("text", "label")
FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")

ROUND_TRIP_SETTINGS = settings(
    max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def write_and_load(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return td.load_examples(name, **options)


def format_delimited_rows(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def build_workbook(edit=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(workbook.worksheets[0])
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def patch_sheet_xml(content, pattern, replacement):
    """Edit the first sheet's XML to simulate a writer other than openpyxl."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            if name.endswith("sheet1.xml"):
                member, count = re.subn(pattern, replacement, member)
                assert count
            target.writestr(name, member)
    return buffer.getvalue()


CSV = format_delimited_rows([HEADER, *ROWS])
TEXT_VARIANTS = {
    "no-header.csv": format_delimited_rows(ROWS),
    "no-header-names.csv": format_delimited_rows(NAMED_ROWS, delimiter=";"),
    "label-first.csv": format_delimited_rows([row[::-1] for row in ROWS], quoting=csv.QUOTE_ALL),
    "no-header-title.tsv": "Reviews\n\n" + format_delimited_rows(ROWS, delimiter="\t"),
    "no-header-empty-column.csv": format_delimited_rows([(*row, "") for row in ROWS]),
    "no-names.csv": pd.DataFrame(ROWS).to_csv(index=False),
    "index.csv": FRAME.to_csv(),
    "sep.csv": "sep=;\n" + format_delimited_rows([(" TEXT ", "LABEL"), *ROWS], delimiter=";"),
    "wide-title.csv": "Reviews,2024\n,\n" + CSV,
    "multiline-header.csv": format_delimited_rows(
        [(*HEADER, "checked\nby"), *((*row, "") for row in ROWS)]
    ),
    "concatenated.csv": format_delimited_rows([HEADER, *NAMED_ROWS[:2]])
    + "\ufeff"
    + format_delimited_rows([HEADER, *NAMED_ROWS[2:]]),
    "tabs.csv": format_delimited_rows([HEADER, *ROWS], delimiter="\t"),
    "tabs.txt": format_delimited_rows([HEADER, *ROWS], delimiter="\t"),
    "commas.txt": CSV,
    "label-tab-text.txt": "".join(f"{label}\t{text}\n" for text, label in NAMED_ROWS),
    "label-text.txt": "\ufeff" + "".join(f"{label} {text} \r\n\r\n" for text, label in ROWS),
    "name-text.txt": "".join(f"{label} {text}\n" for text, label in NAMED_ROWS),
    "converted-from-csv.txt": "".join(
        f"{label} {format_delimited_rows([[text]])}" for text, label in ROWS
    ),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in NAMED_ROWS),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "wrapped.json": "\ufeff" + json.dumps({"version": 1, "data": RECORDS}, indent=2),
    "splits.json": json.dumps({"train": RECORDS[:1], "test": RECORDS}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "values", "table")
    },
}
BINARY_VARIANTS = {
    "plain.parquet": FRAME.to_parquet(),
    "floats.parquet": FRAME.astype({"label": float}).to_parquet(),
    "categories.parquet": pd.DataFrame(NAMED_ROWS, columns=HEADER).astype("category").to_parquet(),
    "plain.xlsx": build_workbook(data=[HEADER, *ROWS]),
    "title.XLSX": build_workbook(
        data=[["Reviews"], [], (None, "Text", "Label"), *((None, *row) for row in ROWS)]
    ),
    "no-header.xlsx": build_workbook(data=[*NAMED_ROWS[:2], [], *NAMED_ROWS[2:]]),
    "notes.xlsx": build_workbook(notes=[["Read me"]], data=[HEADER, *ROWS], empty=[]),
    "splits.xlsx": build_workbook(Train=[HEADER, ROWS[0]], Test=[HEADER, *ROWS]),
    "wrong-dimensions.xlsx": patch_sheet_xml(
        build_workbook(data=[HEADER, *ROWS]), b'ref="A1:B6"', b'ref="A1:B2"'
    ),
}


@pytest.mark.parametrize("name", TEXT_VARIANTS)
def test_load_examples_reads_each_text_file_variant(name):
    assert list(write_and_load(name, TEXT_VARIANTS[name])) == ROWS
    assert list(write_and_load(name + ".gz", gzip.compress(TEXT_VARIANTS[name].encode()))) == ROWS


@pytest.mark.parametrize("name", BINARY_VARIANTS)
def test_load_examples_reads_each_binary_file_variant(name):
    assert list(write_and_load(name, BINARY_VARIANTS[name])) == ROWS


NEWS_CSV = '"3","Oil up","Prices\\rose"\n"1","Vote held","Polls shut"\n"3","Oil down","It fell"\n'
NEWS_EXAMPLES = [("Oil up Prices rose", 2), ("Vote held Polls shut", 0), ("Oil down It fell", 2)]
SPAM_CSV = "body,spam\nHi Al,ham\nWin cash,spam\nSee you,ham\nAct now,spam\n"
#: The file name and content, the expected error, the resolving options, and the first example.
AMBIGUOUS_FILES = [
    (
        "a.csv",
        NEWS_CSV,
        r"`text_column='2\+3'`",
        {"text_column": "2+3"},
        ("Oil up Prices\\rose", 3),
    ),
    (
        "a.csv",
        NEWS_CSV,
        r"`text_column=\['2', '3'\]`",
        {"text_column": [2, 3]},
        (("Oil up", "Prices\\rose"), 3),
    ),
    ("a.csv", "5,good,1\n5,bad,0\n", "`label_column`", {"label_column": 3}, ("good", 1)),
    (
        "a.csv",
        SPAM_CSV,
        "`text_column`",
        {"text_column": "body", "label_column": "spam"},
        ("Hi Al", 0),
    ),
    ("a.csv", "fun,joy\nugh,ire\nbah,ire\n", "`header=False`", {"header": False}, ("fun", 1)),
    (
        "a.csv",
        "text,spam\nbuy,spam\nhi,ham\n",
        "`label_column`",
        {"label_column": "spam"},
        ("buy", 1),
    ),
    ("a.csv", "text,label\na,-1\nb,1\n", "`label_map={-1: 0}`", {"label_map": {-1: 0}}, ("a", 0)),
    ("a.csv", "text,label\na,-1\nb,1\n", "`label_map={-1: -1}`", {"label_map": {-1: -1}}, ("b", 1)),
    (
        "a.txt",
        "joy so fun\nire ugh\n",
        "`file_format='label-text'`",
        {"file_format": "label-text"},
        ("so fun", 1),
    ),
    (
        "a.txt",
        "0 cliché\n".encode("cp1252"),
        "`encoding='cp1252'`",
        {"encoding": "cp1252"},
        ("cliché", 0),
    ),
    ("a.tsv", CSV.encode("utf-16"), "`encoding='utf-16'`", {"encoding": "utf-16"}, ROWS[0]),
    ("a.dat", CSV, "`file_format`", {"file_format": "csv"}, ROWS[0]),
    ("a.jsonl", json.dumps(RECORDS), "`file_format='json'`", {"file_format": "json"}, ROWS[0]),
    (
        "a.xlsx",
        build_workbook(May=[HEADER, ("a", 0)], June=[HEADER, ("b", 1)]),
        "May, June. Select one with `sheet`",
        {"sheet": "june"},
        ("b", 1),
    ),
]


@pytest.mark.parametrize("case", AMBIGUOUS_FILES, ids=[case[2] for case in AMBIGUOUS_FILES])
def test_ambiguous_file_error_names_the_resolving_parameter(case):
    name, content, message, options, expected = case
    with pytest.raises(td.InputError, match=f"{name}.*{message}"):
        write_and_load(name, content)
    assert write_and_load(name, content, **options)[0] == expected


def apply_zero_padding(sheet):
    sheet["A2"].number_format = "000"


MALFORMED_FILES = [
    ("a.csv", "text,label\na,1\nb,1\nc,0\nTotal,2\n", "row 5 looks like a spreadsheet's total"),
    ("a.csv", "text,label\na,0.5\nb,1.5\n", 'row 2: label "0.5" is not a class index'),
    ("a.csv", "1,a\n0,b,c\n1,d\n0,e\n", "row 2: 3 fields where most rows have 2"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "not a valid gzip file"),
    ("a.txt", "The film is good\nThe cast is bad\nA bore\nSee it\n", "no labels were found"),
    ("a.txt", "__label__a __label__b fun\n", "row 1 has several labels"),
    ("a.json", '[{"text": "a", "label": 1}', "not valid JSON"),
    ("a.json", "[" * 100_000, "not valid JSON"),
    ("a.json", '[{"text": "a", "label": 1, "label": 0}]', 'the key "label" twice'),
    ("a.json", '[{"text": "a", "label": [0, 1]}]', "row 1.*one name or number"),
    ("a.json", '[{"text": "a", "label": 1}, {"text": null, "label": 1}]', "row 2.*not None"),
    ("a.json", '[{"text": "a", "label": 1}, {"label": 1}]', 'row 2 has no "text"'),
    ("a.json", '{"text": ["a", "b"], "label": [1]}', "differ in length"),
    ("a.json", json.dumps({"old": RECORDS, "new": RECORDS}), "several lists of rows: old, new"),
    ("a.json", " \n", "is empty"),
    ("a.parquet", FRAME.to_parquet()[:-20], "not a valid Parquet file"),
    ("a.xlsx", CSV, "not a valid xlsx workbook"),
    ("a.xlsx", build_workbook(data=[]), "is empty"),
    (
        "a.xlsx",
        build_workbook(data=[HEADER, ("=SUM(1)", 1)]),
        "row 2.*formula with no saved result",
    ),
    ("a.xlsx", build_workbook(data=[HEADER, ("a", "#N/A")]), "row 2.*spreadsheet error #N/A"),
    ("a.xlsx", build_workbook(data=[HEADER, (datetime.date(2024, 10, 10), 1)]), "row 2.*the date"),
    (
        "a.xlsx",
        build_workbook(apply_zero_padding, data=[HEADER, (7, 1)]),
        "row 2.*Store it as text",
    ),
]


@pytest.mark.parametrize("case", MALFORMED_FILES, ids=[case[2] for case in MALFORMED_FILES])
def test_malformed_file_error_names_the_file_and_cause(case):
    name, content, message = case
    with pytest.raises(td.InputError, match=f"{name}.*({message})"):
        write_and_load(name, content)


def test_column_detection_infers_headerless_pairs_from_labels():
    examples = write_and_load(
        "a.tsv", "entailment\tA b\tC d\nneutral\tE f\tG h\nentailment\tI j\tK l\n"
    )
    assert examples[:2].items == ((("A b", "C d"), 0), (("E f", "G h"), 1))
    assert examples.columns == ("text1", "text2")


def test_column_detection_ignores_an_index_column():
    rows = [(index, f"text {index}", index % 2) for index in range(12)]
    assert list(write_and_load("a.csv", format_delimited_rows(rows))) == [row[1:] for row in rows]


def test_header_detection_ignores_a_label_that_is_a_standard_column_name():
    examples = write_and_load("a.csv", "why?,question\nnice,comment\nhow?,question\n")
    assert list(examples) == [("why?", 1), ("nice", 0), ("how?", 1)]


@pytest.mark.parametrize("header", ["", "Class Index,Title,Description\n"])
def test_preset_detects_its_original_columns(header):
    examples = write_and_load("a.csv", header + NEWS_CSV, preset="ag-news")
    assert (list(examples), examples.label_names[2]) == (NEWS_EXAMPLES, "Business")


def test_preset_reads_label_then_text_lines():
    examples = write_and_load("a.txt", "2 Oil\\up, again\n0 Vote held\n", preset="ag-news")
    assert list(examples) == [("Oil up, again", 2), ("Vote held", 0)]


def test_label_text_reader_keeps_literal_quotation_marks():
    texts = ['"so good, so fun"', "dull, long"]
    assert write_and_load("a.txt", f"1 {texts[0]}\n0 {texts[1]}\n").texts == texts


def test_workbook_reader_returns_displayed_values():
    rows = [
        (*HEADER, "seen"),
        (1984, "=0+1", datetime.date(2024, 1, 1)),
        ("a_x000D_\nb", 0, "#N/A"),
    ]
    content = patch_sheet_xml(
        build_workbook(data=rows), rb"</f><v ?/>|</f><v></v>", b"</f><v>1</v>"
    )
    assert list(write_and_load("a.xlsx", content)) == [("1984", 1), ("a\r\nb", 0)]


def test_parquet_reader_keeps_datasets_class_names():
    names = datasets.ClassLabel(names=["sad", "glad"])
    dataset = datasets.Dataset.from_list(RECORDS).cast_column("label", names)
    dataset.to_parquet("a.parquet")
    assert td.load_examples("a.parquet").label_names == ("sad", "glad")


def test_delimited_reader_reads_rows_after_the_layout_sample():
    rows = [(f"line one\nline two, {index}", index % 3) for index in range(1200)]
    examples = write_and_load("a.csv", format_delimited_rows([("first", 0), *rows]))
    assert (list(examples)[1:], examples.row_numbers[-1]) == (rows, 2400)


TEXTS = st.text("ab ,;|\"'\n\r\t\u00e9\u2028\x85") | st.sampled_from(
    ["NA", "null", "007", "1.0", "text"]
)
EXAMPLE_LISTS = st.lists(st.tuples(TEXTS, st.integers(0, 2)), max_size=6).map(
    lambda rows: [("a film", 0), *rows]
)


@ROUND_TRIP_SETTINGS
@given(
    EXAMPLE_LISTS,
    st.sampled_from(",;|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "My reviews\n\n"]),
    st.booleans(),
)
def test_delimited_files_round_trip(rows, delimiter, line_end, prefix, label_first):
    table = [row[::-1] if label_first else row for row in [HEADER, *rows]]
    dialect = {"delimiter": delimiter, "lineterminator": line_end, "quoting": csv.QUOTE_NONNUMERIC}
    assert list(write_and_load("a.csv", prefix + format_delimited_rows(table, **dialect))) == rows


@settings(ROUND_TRIP_SETTINGS, max_examples=200)
@given(EXAMPLE_LISTS, st.sampled_from(",;"), st.booleans())
def test_headerless_file_is_read_exactly_or_rejected(rows, delimiter, label_first):
    table = [row[::-1] if label_first else row for row in rows]
    try:
        loaded = write_and_load("a.csv", format_delimited_rows(table, delimiter=delimiter))
    except td.InputError as error:
        assert re.search("`(text_column|label_column|header=False)`", str(error))
    else:
        assert list(loaded) == rows


@ROUND_TRIP_SETTINGS
@given(EXAMPLE_LISTS, st.booleans())
def test_json_and_parquet_files_round_trip(rows, ensure_ascii):
    records = [{"text": text, "label": label} for text, label in rows]
    lines = "\n".join(json.dumps(record, ensure_ascii=ensure_ascii) for record in records)
    assert list(write_and_load("a.jsonl", lines)) == rows
    assert list(write_and_load("a.json", json.dumps(records, ensure_ascii=ensure_ascii))) == rows
    assert list(write_and_load("a.parquet", pd.DataFrame(records).to_parquet())) == rows


@settings(ROUND_TRIP_SETTINGS, max_examples=15)
@given(EXAMPLE_LISTS)
def test_workbooks_round_trip(rows):
    # As Excel does, since XML would turn a bare carriage return into a line feed.
    escaped = [(text.replace("\r", "_x000D_"), label) for text, label in rows]
    assert list(write_and_load("a.xlsx", build_workbook(data=[HEADER, *escaped]))) == rows
