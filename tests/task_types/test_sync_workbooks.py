"""Excel workbooks, as people keep them."""

import json
import re
from datetime import date, datetime, time
from zipfile import ZipFile

import openpyxl
import pytest

from tests.task_types.syncing import csv, file, sync

HEADER = ["id", "name"]


@pytest.fixture
def read(here, tmp_path):
    def read(book, edit=bytes, fails=False, **options):
        book.save(tmp_path / "saved")
        with ZipFile(tmp_path / "saved") as old, ZipFile(tmp_path / "in.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, edit(old.read(name)))
        task = sync(file(tmp_path / "in.xlsx", **options), file(tmp_path / "out.jsonl"))
        if fails:
            return here.failure(task)
        here.outputs(task)
        lines = (tmp_path / "out.jsonl").read_text().splitlines()
        return [[*json.loads(line, parse_float=str).values()] for line in lines]

    return read


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_cells_keep_their_values(read):
    moment = datetime.fromisoformat("2027-01-04 10:30:00")
    book = workbook(
        [],
        [None, "zip", "n", "day", "at", "clock", "ok", "text"],
        [None, 501, 0.25, date(2027, 1, 4), moment, time(9), True, "007"],
        [],
        [None, "00502", 2, None, date(2027, 1, 5), None, False, "#N/A"],
    )
    book.active["B3"].number_format = "00000"
    book.active["J9"].number_format = "0.00"

    def as_others_save(xml):
        xml = re.sub(b'<dimension ref="[^"]*"', b'<dimension ref="A1:B2"', xml)
        return xml.replace(b"<v>0.25</v>", b"<f>0.1+0.2</f><v>0.30000000000000004</v>")

    assert read(book, as_others_save, missing="#N/A") == [
        ["00501", "0.3", "2027-01-04", "2027-01-04T10:30:00", "09:00:00", True, "007"],
        ["00502", 2, None, "2027-01-05", None, False, None],
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([HEADER, [1, "#DIV/0!"]], "Cell B2 has the error #DIV/0!"),
        ([HEADER, [1, "a"], [2, "=A3"]], "Cell B3 has a formula"),
        ([["Sales in 2026"], [], HEADER, [1, "a"], [2, "b"]], "`skip_lines: 2`"),
        ([HEADER, [1, "a", "stray"]], "Column 3 has a value on line 2"),
        ([[1, "a"], [2, "b"]], "needs a header"),
        ([], "0 sheets with values"),
    ],
)
def test_what_would_be_misread_is_refused(read, rows, cause):
    assert cause in read(workbook(*rows), fails=True)


def test_one_of_several_sheets_is_read_only_by_its_name(read):
    book = workbook(HEADER, [1, "a"])
    other = book.create_sheet("2027")
    assert read(book) == [[1, "a"]]
    for row in (["A title"], HEADER, [2, "b"]):
        other.append(row)

    assert "Name one as `sheet`" in read(book, fails=True)
    assert "no sheet '2026'" in read(book, fails=True, sheet="2026")
    assert read(book, sheet=2027, skip_lines=1) == [[2, "b"]]


def test_a_written_workbook_alters_no_value_and_has_no_formula(here, tmp_path):
    types = {"n": "integer", "d": "decimal", "at": "timestamp", "ok": "boolean"}
    origin = csv(
        tmp_path,
        "n,d,at,ok,text\n1,0.25,2027-01-04 10:30:00,true,=1+1\n"
        "9007199254740993,0.1234567890123456,1899-01-01 00:00:00,,#N/A\n,,,false,a\x07_x0001_\n",
    )
    here.outputs(sync(origin, book := file(tmp_path / "out.xlsx"), types=types))

    sheet = openpyxl.load_workbook(book["file"]).active
    assert ["".join(cell.data_type for cell in row) for row in sheet["A2:E3"]] == ["nndbs", "sssns"]
    for start, name in ((origin, "direct.parquet"), (book, "by_way_of_it.parquet")):
        here.outputs(sync(start, file(tmp_path / name), types=types))
    assert len({each.read_bytes() for each in tmp_path.glob("*.parquet")}) == 1
