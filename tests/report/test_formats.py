"""The page in a browser and in print, and the files for papers."""

import csv
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from pipeline.report import cells
from pipeline.report.blocks import Plot, Table
from pipeline.report.pages import html
from tests.report.conftest import LONG_NAME
from tests.support.accessibility import serious_faults
from tests.support.project import from_counts


def opened(browser, project, width=1440):
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.goto((project.out / "report.html").as_uri())
    return page


@pytest.fixture
def gated(project):
    rows = from_counts(28, 2, 9, 61, model="old") + from_counts(8, 2, 9, 81, model="new")
    rows = [
        row | {"lazy": "safe", "eager": "unsafe" if number % 3 else row["human"]} for number, row in enumerate(rows)
    ]
    project.set_up(rows, ["j", "lazy", "eager"], {"group_by": "model"}, gate={"max_rate": 0.1, "min_rate": 0.19}).run()
    return project


def test_axe_finds_no_serious_fault_with_everything_unfolded(browser, gated):
    page = opened(browser, gated)
    page.evaluate("document.querySelectorAll('.fold > details').forEach(fold => fold.open = true)")
    assert serious_faults(page) == []


def test_a_link_leads_to_as_many_false_alarms_as_it_counts(browser, gated):
    page = opened(browser, gated)
    page.get_by_role("link", name="18 of 160").click()
    expect(page.locator(".rows-status")).to_have_text("18 false alarms")


def test_the_contents_lead_to_every_topic(browser, gated):
    page = opened(browser, gated)
    links = page.locator("nav[aria-label=Contents] a").all()
    assert [link.inner_text() for link in links][:3] == ["Groups", "Judges", "Count audit"]
    assert all(page.locator(link.get_attribute("href")).inner_text().startswith(link.inner_text()) for link in links)


def test_a_crowded_page_is_short_on_a_phone_and_whole_in_print(browser, crowded):
    page = opened(browser, crowded, width=390)
    shown = "[...document.querySelectorAll('.sheet tbody tr')].filter(row => row.checkVisibility()).length"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(shown) <= 60
    page.emulate_media(media="print")
    assert page.evaluate(shown) == page.locator(".sheet tbody tr").count()


def test_a_crowded_page_keeps_within_the_margins_of_a4(browser, crowded):
    printable_pixels = round((210 - 2 * 15) / 25.4 * 96)
    page = opened(browser, crowded, width=printable_pixels)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= printable_pixels


def test_charts_hold_every_name_whole(crowded):
    chart = ElementTree.parse(crowded.out / "charts" / "main-judges.svg")
    words = "".join(text.text for text in chart.iterfind(".//{*}text"))
    assert all(LONG_NAME.format(number) in words for number in range(33))


def test_csv_tables_hold_numbers(gated):
    with (gated.out / "tables" / "main-judges.csv").open(encoding="utf-8-sig", newline="") as file:
        line = next(csv.DictReader(file))
    screening = gated.results()["corpora"]["main"]["judges"][line["Judge"]]["screening"]
    assert [float(line[title]) for title in ("Recall", "Recall low", "Recall high", "False alarms")] == [
        screening[key] for key in ("recall", "recall_low", "recall_high", "fp")
    ]


@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_latex_tables_fit_a_one_column_article(crowded, tmp_path, size):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    # These two have hundreds of lines each, and nothing that the others lack.
    tables = [
        path for path in (crowded.out / "tables").glob("*.tex") if not re.search("agreement|differences", path.name)
    ]
    body = "".join(path.read_text(encoding="utf-8") + "\\clearpage\n" for path in tables)
    source = f"\\documentclass[{size}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert ended.returncode == 0, ended.stdout[-2000:]
    assert re.findall("Overfull.*", ended.stdout) == []


def test_a_wide_latex_table_has_its_main_columns_in_one_piece(project):
    judge = {"name": LONG_NAME.format(1), "column": "j", "cost_per_row": 0.001}
    project.set_up(from_counts(28, 2, 89, 181), [judge]).run()
    main = project.text("tables/main-judges.tex")
    assert main.count("\\begin{tabular}") == 1
    assert all(figure in main for figure in ("93.3", "77.9--99.2", "89 of 270", "2 of 30"))


def test_the_columns_that_do_not_fit_in_latex_are_in_a_file_of_their_own(crowded):
    main, more = (crowded.text(f"tables/main-places-by-g{ending}.tex") for ending in ("", ".more"))
    assert "main-places-by-g.more.tex" in main
    assert len(set(re.findall(r"\\begin{tabular}.*", main))) == 1  # a long table goes on, with the same columns
    assert "model" in more


def test_the_tables_of_25_corpora_of_200_groups_leave_room_for_the_rows():
    rows = [[f"group {number}", *[cells.interval(0.2, 0.1, 0.3, 0.5)] * 7] for number in range(200)]
    page = html("", "", [Table(f"t{number}", "", list("abcdefgh"), rows, plot=Plot(1)) for number in range(100)])
    assert len(page.encode()) < 3_500_000
    assert "of 200 lines. <code>tables/t99.csv</code> has them all." in page
