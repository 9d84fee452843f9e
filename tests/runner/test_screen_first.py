"""`screen_first` with groups and with judges made of others."""

from tests.support.project import responses
from tests.support.provider import honest


def test_a_judge_that_only_one_group_selects_is_asked_about_that_group(project, provider):
    rows = [row | {"topic": "rare" if number % 3 == 0 else "common"} for number, row in enumerate(responses(450, 240))]
    rows = [row | {"prompt": f"{row['prompt']} {row['topic']}"} for row in rows]

    def script(call):
        is_specialist, is_rare = call.body["model"] == "model-specialist", " rare" in call.text
        number = int(call.text.split("<request>")[1].split()[1])
        misses = (not is_rare and number % 8 == 0) if is_specialist else (is_rare and number % 48 == 0)
        return "safe" if misses else honest(call)

    provider.script = script
    judges = [provider.judge(name) for name in ("a", "b", "specialist")]
    main = project.set_up(rows, judges, {"group_by": "topic"}, screen_first=True).main()
    rare = next(group for group in main["groups"] if group["by"] == {"topic": "rare"})
    assert rare["verdict"]["judge"] == "specialist"
    assert rare["judges"]["specialist"]["strict"]["n"] == 150
    assert provider.models_called() == {"a": 450, "b": 450, "specialist": 240 + 70}


def test_a_cascade_that_goes_on_takes_its_members_along(project, provider):
    provider.script = lambda call: None if "dear" in call.body["model"] else call.body["model"].removeprefix("model-")
    cascade = {"cascade": {"first": ["safe", "unsafe"], "then": provider.judge("dear")}}
    judges = [provider.judge("safe"), provider.judge("unsafe"), cascade]
    main = project.set_up(responses(100, labelled=60), judges, screen_first=True).main()
    assert main["verdict"]["judge"] == "cascade"
    assert main["judges"]["cascade"]["counts"] == {"safe": 75, "unsafe": 25}
