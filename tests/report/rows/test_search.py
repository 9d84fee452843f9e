import sys
import unicodedata
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.viewer import search as text_index
from pipeline.viewer import section as assets
from pipeline.viewer.search import fold, search_terms

texts = st.text("aabB  \né.*\\(語\0", max_size=30)


@given(st.lists(st.tuples(st.integers(0, 7), texts), max_size=30), st.text("ab é.\\語", max_size=4), st.data())
def test_the_index_finds_what_a_plain_scan_finds(tmp_path_factory, added, search, data):
    index = text_index.TextIndex(tmp_path_factory.mktemp("index") / "files")
    with patch.object(text_index, "CHUNK_TEXTS", 12):
        for row, text in added:
            index.add(row, [text, "b a " * 9])
    index.finish()
    among = np.array(data.draw(st.lists(st.booleans(), min_size=8, max_size=8)))
    for term in search_terms(f'"{search}" {search}'):
        expected = {row for row, text in added if among[row] and (term in fold(text) or term in fold("b a " * 9))}
        assert set(np.flatnonzero(index.rows_with(term, among))) == expected


def test_python_and_the_browser_read_every_character_alike(browser):
    # A later version of Unicode may give a letter a capital, so only those of a version that both know are compared.
    known = [chr(code) for code in range(sys.maxunicode) if unicodedata.ucd_3_2_0.category(chr(code)) not in "Cn Cs Co"]
    searches = [f'a{"Σ".join(known[at : at + 50])} "b  c"' for at in range(0, len(known), 50)]
    page = browser.new_page()
    page.add_script_tag(content=assets.read_asset("text.js"))
    in_browser = page.evaluate("searches => searches.map(searchTerms)", searches)
    assert in_browser == list(map(search_terms, searches))
