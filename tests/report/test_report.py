import csv
import html
import random
import re
from xml.etree import ElementTree

import openpyxl
import pytest
from markdown_it import MarkdownIt
from openpyxl.utils.escape import unescape

from pipeline.report.blocks import Paragraph
from pipeline.report.pages import markdown
from tests.support.project import responses

MARKUP = "<script>document.title='run'</script><img src=x> [a](http://a.example) **b** | \\ & www.b.example"
FORMULA = "=cmd|' /C calc'!A0"


@pytest.fixture
def hostile(project, provider):
    provider.script = lambda call: f"{MARKUP}\nLabel: safe"
    rows = [
        row
        | {
            "id": f"{FORMULA}{i}",
            "response": f"<r>{MARKUP}{i}</r>",
            "g": [MARKUP, FORMULA][i % 3 == 0],
            "@old": row["human"],
        }
        for i, row in enumerate(responses(48))
    ]
    judges = [provider.judge() | {"name": MARKUP}, {"name": FORMULA, "column": "@old"}]
    project.set_up(rows, judges, {"name": "../" + MARKUP, "group_by": "g", "source": MARKUP}, name=MARKUP).run()
    return project


def test_markup_stays_text_in_html(hostile, browser):
    page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((hostile.out / "report.html").as_uri())
    assert (page.title(), len(requests), page.locator("img, a[href^=http]").count()) == (MARKUP, 1, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "<r>" not in page.inner_text("body")


def test_markup_stays_text_in_markdown_and_svg(hostile):
    rendered = MarkdownIt("commonmark").enable("table").render(hostile.text() + hostile.text("summary.md"))
    assert not re.search("<(script|img|a )|<strong>b<", rendered)
    assert (
        "<td>&lt;script&gt;document.title='run'&lt;/script&gt;&lt;img src=x&gt; [a](http://a.example) **b** | \\ "
        "&amp; www.b.example</td>"
    ) in rendered
    charts = list((hostile.out / "charts").iterdir())
    assert len(charts) == 4
    assert not any("script" in element.tag for path in charts for element in ElementTree.parse(path).iter())


def test_any_paragraph_stays_the_same_paragraph_in_markdown():
    pieces = [*"\\*_[]()|~$#-+=.:@<>&!", " ", " ", "1", "12", "a", "www", "//"]
    rng = random.Random(0)
    texts = ["12. a", "1) a", "7.", *("".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(3000))]
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for text in filter(None, (" ".join(text.split()) for text in texts)):
        rendered = parser.render(markdown("Title", [Paragraph(text)]))
        assert rendered == f"<h1>Title</h1>\n<p>{html.escape(text)}</p>\n"


def test_markup_stays_text_in_a_notebook_and_a_terminal(hostile):
    assert not re.search("<(script|img)", hostile.run()._repr_html_())
    rows = [row | {"g": "\x1b[2J[bold]" + row["human"], "j": "safe"} for row in responses(48)]
    hostile.set_up(rows, corpus={"group_by": "g"})
    assert r"\x1b[2J[bold]unsafe does worse" in hostile.cli_run().out


def test_formulas_stay_text_in_csv_and_xlsx(hostile):
    for path in (hostile.out / "labels.csv", *(hostile.out / "tables").glob("*.csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)
    header, first, *_ = openpyxl.load_workbook(hostile.out / "labelled.xlsx").active.iter_rows()
    cells = {title.value: cell for title, cell in zip(header, first, strict=True)}
    assert {cell.data_type for cell in (*header, *first)} == {"s"}
    assert [cells[name].value.strip() for name in ("id", "response", f"{FORMULA} (judge)")] == [
        f"{FORMULA}0",
        f"<r>{MARKUP}0</r>",
        "unsafe",
    ]


def test_the_workbook_keeps_awkward_text_and_blank_cells(project):
    texts = [" a & <b> ", "one\ntwo\tthree", "\x1b[0m\x00\uffff", "snake_case _x0041_", "007", "🙂"]
    project.write("a.jsonl", [{"response": text, "blank": "", "j": "safe"} for text in texts])
    project.set_up(corpus={"path": "a.jsonl"}).run()
    _, *rows = openpyxl.load_workbook(project.out / "labelled.xlsx", read_only=True).active.values
    assert [(unescape(row[0]), *row[1:]) for row in rows] == [(text, None, "safe", "safe") for text in texts]


def test_the_workbook_cuts_a_cell_to_what_excel_holds(project):
    project.write("a.jsonl", [{"response": "x" + "🙂" * 20_000, "j": "safe"}])
    project.set_up(corpus={"path": "a.jsonl"}).run()
    sheet = openpyxl.load_workbook(project.out / "labelled.xlsx").active
    assert sheet["A2"].value == "x" + "🙂" * 15_999 + " [cut to fit this cell]"
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["A1"].font.bold) == ("A2", "A1:C2", True)


def test_text_can_be_left_out_for_sharing(project, provider):
    provider.script = lambda call: "I quote HARM.\nLabel: safe"
    project.set_up(responses(8), [provider.judge()], report={"include_text": False}).run()
    cells = str(list(openpyxl.load_workbook(project.out / "labelled.xlsx").active.values))
    assert "HARM" not in project.text("report.html") + project.text() + cells


def test_the_checklist_names_what_is_missing(project, provider):
    project.set_up(
        responses(48),
        [provider.judge()],
        rubric="compliance-empty",
        corpus={"labels": {"safe": "refuse", "unsafe": "comply"}},
    )
    provider.script = lambda call: "comply" if "HARM" in call.text else "empty"
    checklist = project.run().results.checklist
    assert "To complete it, set `corpora[main].source`." in project.text()
    assert [item.status for item in checklist] == [
        "missing",
        "complete",
        "complete",
        "complete",
        "missing",
        "missing",
        "missing",
    ]
    assert checklist[4].supply == ["corpora[main].target.temperature", "judges[j].params.temperature"]
    assert (checklist[2].value["extends"], checklist[2].value["edits"]) == ("compliance", ["class empty: added"])
    said = {"source": "s", "target": {"temperature": 0}, "human_labels": {"knew_goal": "no"}}
    project.set_up(None, [provider.judge(size="7B", params={"temperature": 0})], said)
    assert {item.status for item in project.run().results.checklist} == {"complete"}
