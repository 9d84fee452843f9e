import openpyxl

from tests.support.project import responses


def test_long_corpus_names_that_start_or_end_alike_each_get_a_sheet(project):
    long = "answers-of-the-support-assistant-in-march"
    names = [f"{long}-a", f"{long}-b", f"a-{long}", f"b-{long}", f"B-{long}", f"{long} [1]", f"{long} [2]"]
    project.write("main.csv", [row | {"j": "safe"} for row in responses(4)])
    project.set_up(corpora=[{"name": name, "path": "main.csv"} for name in names]).run()
    [workbook] = project.out.glob("*.xlsx")
    titles = openpyxl.load_workbook(workbook).sheetnames
    assert len({title.lower() for title in titles if len(title) <= 31}) == len(names)
