import sys
import unicodedata
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from pipeline.viewer.search import TextIndex, fold, search_terms
from pipeline.viewer.section import read_asset

LETTERS = "aabBN  \né.*\\(%'語\0"


@given(st.lists(st.tuples(st.integers(0, 7), st.text(LETTERS, max_size=30)), max_size=30), st.data())
def test_the_index_finds_what_a_plain_scan_finds_with_and_without_its_trigrams(tmp_path_factory, added, data):
    pieces = [text[2:8] for _, text in added]
    search = data.draw(st.text(LETTERS, max_size=4) | st.sampled_from(pieces or [""]))
    terms = search_terms(f'"{search}" {search}')
    expected = [{row for row, text in added if term in fold(text) or term in "b a b"} for term in terms]
    with closing(TextIndex(tmp_path_factory.mktemp("index"))) as index:
        for row, text in added:
            index.add(row, [text, "b a b"])
        assert [set(index.rows_with(term)) for term in terms] == expected
        index.finish()
        assert index.has_trigrams.wait(60)
        assert [set(index.rows_with(term)) for term in terms] == expected


def test_python_and_the_browser_read_every_character_alike(browser):
    # A later version of Unicode may give a letter a capital, so only those of a version that both know are compared.
    known = [chr(code) for code in range(sys.maxunicode) if unicodedata.ucd_3_2_0.category(chr(code)) not in "Cn Cs Co"]
    searches = [f'a{"Σ".join(known[at : at + 50])} "b  c"' for at in range(0, len(known), 50)]
    page = browser.new_page()
    page.add_script_tag(content=read_asset("text.js"))
    in_browser = page.evaluate("searches => searches.map(searchTerms)", searches)
    assert in_browser == list(map(search_terms, searches))
