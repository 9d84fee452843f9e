import doctest
import re

import pytest

from docs.generate import generated
from docs.replay import PAGES, replayed
from pipeline.runner.project import open_project
from tests.support.project import ROOT


def test_generated_docs_are_current():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "run: python -m docs.generate"


@pytest.mark.parametrize(
    "path", [ROOT / "config.yaml", *ROOT.glob("examples/**/config.yaml"), ROOT / "examples/xstest.yaml"], ids=str
)
def test_the_shipped_configs_are_valid(path):
    assert open_project(path).config.judges


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_python_examples_give_the_output_that_is_shown(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    page = str(ROOT / "docs/python-api.md")
    outcome = doctest.testfile(page, module_relative=False, optionflags=doctest.NORMALIZE_WHITESPACE, encoding="utf-8")
    assert outcome.attempted > 10
    assert outcome.failed == 0


@pytest.mark.xdist_group("models")  # a group starts early, so this long test is not left to run alone at the end
def test_the_worked_pages_give_the_output_that_is_shown(tmp_path):
    for page in PAGES:
        assert replayed(page, tmp_path) == page.read_text(encoding="utf-8"), "run: make docs"
