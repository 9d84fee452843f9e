"""Tables as people join, cut and export them."""

import pytest

from pipeline.corpus.fields import expected_names
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import Source
from pipeline.errors import InputError


def read(project, content, name="table.csv"):
    return [row for _, _, row in Source(project.write(name, content), FileOptions(), expected_names())]


def column(name, rows):
    return [row.get(name) for row in rows]


@pytest.mark.parametrize(
    "second_file",
    [
        "id,response\n2,b\n",
        "\ufeffid,response\n2,b\n",
        '\ufeff"id","response"\n2,b\n',
        "response,id\nb,2\n",
        "id,response,model\n2,b,new\n",
        "id,response\nid,response\n2,b\n",
    ],
)
def test_joined_files_give_the_rows_of_both(project, second_file):
    rows = read(project, "id,response\n1,a\n" + second_file)
    assert [(row["id"], row["response"]) for row in rows] == [("1", "a"), ("2", "b")]


def test_a_joined_file_may_lack_a_column(project):
    rows = read(project, "id,human,response\n1,safe,a\nid,response\n2,b\n")
    assert rows[1] == {"id": "2", "response": "b"}


def test_a_repeated_header_is_skipped_in_any_letter_case(project):
    assert len(read(project, ",id,response\n0,1,a\n,ID,Response\n0,2,b\n")) == 2


def test_a_row_that_holds_some_column_names_is_data(project):
    assert column("human", read(project, "prompt,response,human\nprompt,response,\n")) == [""]


@pytest.mark.parametrize("last_row", ["2,q", "2,q\n", "2", '2,q,"half a sen', '2,q,"one line\nand half a'])
def test_a_last_row_cut_short_is_named(project, last_row):
    with pytest.raises(InputError, match=r"row 3 .*cut short"):
        read(project, "id,prompt,response\n1,p,a\n" + last_row)


def test_a_row_cut_short_before_a_joined_file_is_named(project):
    with pytest.raises(InputError, match=r"row 2 .*cut short"):
        read(project, "id,prompt,response\n1,p\nid,prompt,response\n2,q,b\n")


def test_a_file_that_leaves_out_blank_cells_at_the_end_of_rows_is_read(project):
    rows = read(project, "id,response,human\n1,a,safe\n2,b\n3,c\n")
    assert column("response", rows) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("text,writer\nHello,Model\nHi,Human\n", ["text", "writer"]),
        ("id,speaker,role\n1,Human,user\n2,Model,bot\n", ["id", "speaker", "role"]),
        ("speaker,role,text\nHuman,user,Hi\nHuman,bot,Hello\n", ["speaker", "role", "text"]),
        ("Export of March\n\ntext,writer\nHi,Human\nHello,Model\n", ["text", "writer"]),
        (",text,writer\n0,Hi,Human\n1,Hello,Model\n", ["text", "writer", "column 1"]),
        ("text;writer\nWell, Human, hello;Ann\nHello;Bob\n", ["text", "writer"]),
        ('text;writer\n"Who wrote this?\nHuman\nor not";Ann\nHello;Bob\n', ["text", "writer"]),
        ("Export, March\ntext;writer;topic\nHi;Ann;a\nHello;Bob;b\n", ["text", "writer", "topic"]),
        ("Exported by,Ann\nid,response\n1,a\n2,b\n", ["id", "response"]),
        ("My export\nresponse\na\nb\n", ["response"]),
    ],
)
def test_the_real_header_wins_and_no_row_is_lost(project, table, names):
    assert [list(row) for row in read(project, table)] == [names, names]


def test_init_keeps_the_rows_above_one_that_holds_the_word_human(project):
    project.write("essays.csv", "essay,writer\nFirst,Model\nSecond,Human\nThird,Model\n")
    project.cli("init", "essays.csv")
    assert "# 3 rows" in project.config.read_text(encoding="utf-8")


def test_a_markdown_table_in_a_cell_is_not_taken_for_the_header(project):
    cell = "Here:\n| Question | Answer |\n| a | b |\n| c | d |"
    assert column("text", read(project, f'text,writer\n"{cell}",Ann\n')) == [cell]


@pytest.mark.parametrize(
    "responses",
    [
        ['"', "b", "c"],
        ['"An open quote', "b", "c"],
        ["a", "b", '"An open quote'],
        ['"Yes" she said', '"No"', "c"],
        ['"An open quote', "b", 'a nail of 3"'],
        ['a nail of 3"', "b", "c"],
    ],
)
def test_quotes_in_a_tsv_that_does_not_quote_are_text(project, responses):
    table = "id\tresponse\tnote\n" + "".join(f"{number}\t{text}\tx\n" for number, text in enumerate(responses))
    assert column("response", read(project, table, "table.tsv")) == responses


def test_a_lone_quote_far_down_a_tsv_with_a_title_is_read(project):
    table = "Export\n\nid\tresponse\n" + "1\ta\n" * 100 + '2\t"b\n3\tc'
    assert column("response", read(project, table, "table.tsv"))[-2:] == ['"b', "c"]


def test_a_tsv_that_quotes_its_cells_keeps_their_line_breaks(project):
    table = 'id\tresponse\n1\t"She said ""no"".\nTwice."\n2\tb\n'
    assert column("response", read(project, table, "table.tsv")) == ['She said "no".\nTwice.', "b"]


def test_a_tsv_cut_inside_quotes_is_named(project):
    with pytest.raises(InputError, match=r"row 3 .*cut short"):
        read(project, 'id\tresponse\n1\t"a ""b"""\n2\t"c ""d', "table.tsv")


@pytest.mark.parametrize(
    ("rows_before", "cell"),
    [(0, "x" * 20_000_001), (40, "x" * 20_000_001), (40, "x" * 22_000_000), (0, '"' + ("x" * 10**6 + "\n") * 21 + '"')],
    ids=["first row", "later row", "far over", "many lines"],
)
def test_a_row_over_the_size_limit_is_named_with_the_limit(project, rows_before, cell):
    table = "id,response\n" + "1,a\n" * rows_before + f"2,{cell}\n"
    with pytest.raises(InputError, match=f" {rows_before + 2} is over the limit of 20,000,000 characters"):
        read(project, table)
