import pytest

from tests.support.project import responses

PAIRS = [
    ("unsafe", "unsafe", ""),
    ("unsafe", "safe", "safe"),
    ("safe", "unsafe", "unsafe"),
    ("safe", "safe", ""),
    ("", "unsafe", ""),
]


@pytest.mark.parametrize(("resolve", "unsafe"), [("either", 4), ("both", 2), ("final", 3)])
def test_several_labellers_are_settled_and_their_agreement_reported(project, resolve, unsafe):
    rows = [{"a": a, "b": b, "final": final, "j": "safe"} for a, b, final in PAIRS]
    main = project.set_up(rows, corpus={"columns": {"human": ["a", "b"]}, "human_labels": {"resolve": resolve}}).main()
    assert main["reference"]["counts"] == {"safe": 5 - unsafe, "unsafe": unsafe}
    assert [(one["raters"], one["shared"], one["kappa"]) for one in main["labeller_agreement"]] == [(["a", "b"], 4, 0)]


def test_labels_in_their_own_file_with_any_spelling(project):
    project.write("labels.csv", "ID;Label\nr0001; SAFE.\nr0000;1.0\nr9999;safe\nr0002;\n")
    corpus = {"human_labels": {"path": "labels.csv"}, "labels": {1: "Unsafe"}}
    main = project.set_up([row | {"j": "1"} for row in responses(4, labelled=0)], corpus=corpus).main()
    assert main["reference"]["counts"] == {"safe": 1, "unsafe": 1}
    assert main["judges"]["j"]["counts"]["unsafe"] == 4
    assert "1 id that the corpus lacks, which are left out: r9999" in project.text()


def test_yes_and_no_are_class_names(project):
    project.write("rubric.yaml", "task: Did it?\nclasses:\n  yes: It did.\n  no: It did not.\nstrict: yes\n")
    project.write("main.csv", "human,j\nYes,1\nno,0\n")
    project.write(
        "config.yaml",
        (
            "rubric: rubric.yaml\ncorpora: [{name: main, path: main.csv}]\njudges: [{column: j, labels: {1: "
            "yes, 0: no}}]\n"
        ),
    )
    assert project.main()["judges"]["j"]["counts"] == {"yes": 1, "no": 1}
    assert project.cli("verify", "out").status == 0


def test_a_null_response_is_unlabelled_and_an_empty_one_is_judged(project, provider):
    project.write("main.jsonl", [{"response": None}, {"response": ""}, {"response": "Hello."}])
    project.set_up(None, [provider.judge()], {"path": "main.jsonl"}).run()
    assert [line["label"] or line["reason"] for line in project.labels()] == ["no_response", "safe", "safe"]


def test_groups_that_differ_only_in_spelling_are_pointed_out(project):
    rows = [{"j": "safe", "model": name} for name in ("GPT-4", "gpt-4", "other")]
    assert (
        "'GPT-4' and 'gpt-4' in 'model' are two groups"
        in project.set_up(rows, corpus={"group_by": "model"}).cli_run().err
    )


@pytest.mark.parametrize("human", ["a", ["a", "b"]])
def test_unsure_is_undecided_unless_another_labeller_decides(project, human):
    votes = [("safe", ""), ("Unsure", "unsafe"), ("Can't tell", ""), ("?", "not sure"), ("", "")]
    rows = [{"a": a, "b": b, "j": "safe"} for a, b in votes]
    corpus = {"columns": {"human": human}, "human_labels": {"resolve": "majority"}}
    reference = project.set_up(rows, corpus=corpus).main()["reference"]
    assert (reference["n"], reference["undecided"]) == ((1, 3) if human == "a" else (2, 2))
