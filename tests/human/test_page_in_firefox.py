import asyncio

import pytest

from tests.support.firefox import ENTER, FIREFOX, TAB, firefox_tab
from tests.support.labelling import SCORES, corpus, recorded_answers

IN_VIEW = "[...choices.children].every((one) => one.getBoundingClientRect().bottom <= innerHeight)"


@pytest.mark.skipif(FIREFOX is None, reason="Firefox is not on the PATH")
def test_a_long_row_is_scored_by_keyboard(project, serve, tmp_path_factory):
    rows = [row | {"response": "Many words in a row. " * 1200, "j": 5} for row in corpus(4)]
    project.set_up(rows, rubric=SCORES)

    async def score_a_row(url):
        async with firefox_tab(url, tmp_path_factory.mktemp("profile")) as tab:
            await tab.wait_for("document.activeElement.id === 'by'")
            await tab.type(f"Ann{TAB} {TAB}{ENTER}")
            await tab.wait_for("title.textContent === 'Row 1 of 2'")
            assert await tab.evaluate(IN_VIEW)
            await asyncio.sleep(0.4)  # the page takes no answer before a row can have been read
            await tab.type(f"10{ENTER}")
            await tab.wait_for("saved.textContent === 'Row 1: saved “10”.'")

    asyncio.run(score_a_row(serve(2)))
    assert [(answer["who"]["by"], answer["label"]) for answer in recorded_answers(project)] == [("Ann", "10")]
