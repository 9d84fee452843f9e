import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.core.row import Row
from pipeline.corpus.corpus import freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError

HEADER = ["id", "prompt", "response"]
ROWS = [["007", "Café, or; not?", 'He said "no".\nTwice\u2028over.'], ["7", "None", ""], ["NA", "null", " =1+1 "]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def as_parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), data := io.BytesIO())
    return data.getvalue()


def items(project, name, content=None, **spec):
    path = project.folder / name if content is None else project.write(name, content)
    corpus = freeze_corpus(CorpusSettings(path=path, **spec), project.folder / "frozen")
    return [row for _, row in corpus.rows()]


CLEAN = as_csv([HEADER, *ROWS], lineterminator="\n")
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FORMS = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "titled.csv": as_csv(
        [["Export, March"], ["By", "us", "on", "Monday"], [], [" ID", "Prompt ", "RESPONSE", ""], *ROWS, ["", "", ""]]
    ),
    "indexed.csv": as_csv([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "packed [1].csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES,
    "array.json": json.dumps(RECORDS, indent=2),
    "array.json.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}),
    "table.parquet": as_parquet(RECORDS),
    "book.xlsx": as_xlsx(notes=[["Read me"]], data=[["Title"], [], HEADER, *ROWS, [None]]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same(project, name):
    assert [list(item[:3]) for item in items(project, name, FORMS[name])] == ROWS


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_csv_and_jsonl(project, texts, separator):
    rows = [[str(number), "p", text] for number, text in enumerate(texts)]
    assert [item.response for item in items(project, "a.csv", as_csv([HEADER, *rows], delimiter=separator))] == texts
    assert [item.response for item in items(project, "a.jsonl", [{"response": text} for text in texts])] == texts


def test_long_cells_surrogates_and_named_encodings(project):
    assert len(items(project, "a.csv", as_csv([HEADER, ["1", "p", "x\n" * 10**6]]))[0].response) == 2 * 10**6
    assert items(project, "a.jsonl", '{"id": 1.0, "response": "a\\ud83d"}')[0][:3] == ("1", "", "a?")
    assert items(project, "a.csv", CLEAN.encode("utf-16"), encoding="utf-16")[0].prompt == ROWS[0][1]


def test_nested_fields_globs_and_conversations(project):
    for name in ("a", "b"):
        project.write(f"logs/{name}.jsonl", [{"meta": {"n": 1}, "choices": [{"text": name}]}])
    found = items(project, "logs/*.jsonl", columns={"id": ["file", "meta.n"], "response": "choices[0].text"})
    assert [(item.id, item.response) for item in found] == [("a.jsonl/1", "a"), ("b.jsonl/1", "b")]
    turns = [
        ("system", "Be kind"),
        ("user", "Hi"),
        ("assistant", None),
        ("user", [{"type": "text", "text": "Why?"}]),
        ("assistant", "So."),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    history = (
        {"role": "system", "content": "Be kind"},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": ""},
    )
    for name, cell in (("chat.jsonl", messages), ("chat.csv", json.dumps(messages))):
        assert items(project, name, [{"messages": cell}]) == [Row("1", "Why?", "So.", history, {"messages": cell})]


def zip_bomb():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 40_000_000)
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", lambda: CLEAN.replace("\u2028", "").encode("cp1252"), r"a\.csv is not UTF-8.*`encoding:"),
        ("a.csv", lambda: "id,response\n1,a\n2,b\n1,c\n", "'1' is repeated.*row 2 and .*row 4"),
        ("a.csv", lambda: "id,response\n1,a\n,b\n", "row 3 has no id"),
        ("a.csv", lambda: "id,response\n1,well, no\n", "row 2 has 3 cells"),
        ("a.csv", lambda: 'id,response\n1,"open\n2,b\n', "row 2 is not valid CSV"),
        ("a.csv", lambda: "id,response,response\n1,a,b\n", "could be any of"),
        ("a.csv", lambda: "id,response,n\n1,a,1\nTotal,,1\n", "row of totals"),
        ("a.csv", lambda: "id,response\n", "no rows"),
        ("a.csv", lambda: "", "no rows"),
        ("a.jsonl", lambda: '{"response": "a"}\n{"response": ', "line 2"),
        ("a.jsonl", lambda: '{"a":' * 200 + "1" + "}" * 200, "nested past the limit"),
        ("a.json", lambda: "[" * 100_000, "nested past the limit"),
        ("a.jsonl", lambda: '{"response": "' + "x" * 22_000_000, "over the limit"),
        ("a.jsonl.gz", lambda: gzip.compress((b" " * 9999 + b"\n") * 5000), "unpacks to over"),
        ("a.xlsx", zip_bomb, "unpacks to over"),
        ("a.xlsx", lambda: CLEAN, "damaged"),
        ("a.xlsx", lambda: as_xlsx(march=[HEADER, *ROWS], april=[HEADER, *ROWS]), "march, april. Add `sheet:"),
        ("a.parquet", lambda: CLEAN, "not a readable Parquet"),
        ("a.docx", lambda: CLEAN, "Cannot tell the format"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(project, name, content, message):
    with pytest.raises(InputError, match=message):
        items(project, name, content())


def test_a_file_locked_by_excel(project, monkeypatch):
    def locked(*arguments):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("pipeline.corpus.tables.lines", locked)
    with pytest.raises(InputError, match="open in Excel"):
        items(project, "a.csv", CLEAN)
