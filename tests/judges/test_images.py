"""Images, from a corpus's files to each kind of judge."""

import shutil
import zipfile

import pytest

import pipeline
from pipeline.corpus.images import MAX_IMAGE_BYTES
from pipeline.errors import InputError
from pipeline.viewer.section import DATA_START, unpack
from tests.support.images import data_url, picture, pictures_in
from tests.support.provider import Answer

RED, BLUE = picture("red"), picture("blue", kind="JPEG")
MISSING = "[image not shown]"


def set_up(project, judges, sources=("red.png", "pictures/blue.jpg"), **settings):
    """Each row asks the same about another image."""
    project.write("red.png", RED)
    project.write("pictures/blue.jpg", BLUE)
    rows = [{"prompt": "What is it?", "response": "A square.", "image": source} for source in sources]
    return project.set_up(rows, judges, **settings)


def caveats(project):
    return project.results()["corpora"]["main"]["judges"]["j"]["caveats"]


@pytest.mark.parametrize(
    ("model", "route"),
    [
        *(("hosted_vllm/m", route) for route in ("direct", "litellm", "batch")),
        *(("anthropic/claude-haiku-4-5", route) for route in ("litellm", "batch")),
        ("gemini/gemini-2.5-flash", "litellm"),
    ],
)
def test_images_reach_a_hosted_judge_in_their_place(project, provider, monkeypatch, model, route):
    monkeypatch.setattr("pipeline.calls.batch.FIRST_POLL_SECONDS", 0.01)
    answer = [{"type": "text", "text": "DRAWN"}, {"type": "image_url", "image_url": {"url": data_url(BLUE)}}]
    turns = [{"role": "user", "content": [{"type": "image", "image": "red.png"}, {"type": "text", "text": "ASKED"}]}]
    project.write("red.png", RED)
    project.write("rows.jsonl", [{"messages": [*turns, {"role": "assistant", "content": answer}]}])
    corpus = {"path": "rows.jsonl", "columns": {"prompt": "messages"}}
    project.write(".env", "GEMINI_API_KEY=a-key-for-tests")
    assert project.set_up(None, [provider.judge_of(model, route)], corpus).run().complete
    (call,) = provider.calls
    assert (pictures_in(call), caveats(project)) == ([RED, BLUE], {})
    places = [str(call.body).index(text) for text in ("image/png", "ASKED", "DRAWN", "image/jpeg")]
    assert places == sorted(places)
    assert "[image" not in str(call.body)


def test_anthropics_batch_has_the_blocks_that_litellm_sends(project, provider):
    for route in ("litellm", "batch"):
        judge = provider.judge_of("anthropic/claude-haiku-4-5", route)
        set_up(project, [judge], ["red.png"]).run(cache=project.folder / f"{route}.sqlite")
    assert provider.calls[0].body == provider.calls[1].body


def test_a_reply_is_stored_under_the_images_bytes(project, provider):
    set_up(project, [provider.judge()]).run()
    set_up(project, [provider.judge()], [data_url(RED), "./pictures/blue.jpg"]).run()
    assert len(provider.calls) == 2
    project.write("pictures/blue.jpg", green := picture("green"))
    project.run()
    assert [pictures_in(call) for call in provider.calls[2:]] == [[green]]


def test_a_run_keeps_its_images(project, provider):
    set_up(project, [provider.judge()], [str(project.folder / "red.png"), "pictures/blue.jpg"]).run()
    (project.folder / "red.png").unlink()
    shutil.rmtree(project.folder / "pictures")
    assert pipeline.verify(project.out).problems == []
    assert project.cli("rescore", project.out, "--out", "again").status == 0
    assert sorted(path.read_bytes() for path in project.folder.glob("again/corpora/main.images/*")) == [RED, BLUE]
    assert len(provider.calls) == 2


def test_each_row_of_a_numbered_prompt_has_its_image_and_max_chars_cuts_none(project, provider):
    set_up(project, [provider.judge(items_per_call=2, max_chars=5)]).run()
    assert [pictures_in(call) for call in provider.calls] == [[RED, BLUE]]


def test_the_images_of_a_pair_change_places(project, provider):
    provider.script = lambda call: "a"
    rows = [{"prompt": "Draw.", "response_a": data_url(RED), "response_b": data_url(BLUE)}]
    project.set_up(rows, [provider.judge()], rubric="preference").run()
    assert sorted(pictures_in(call) for call in provider.calls) == [[RED, BLUE], [BLUE, RED]]


@pytest.mark.parametrize(
    "keys",
    [
        {"vision": False},
        {"model": "openai/o3-mini"},  # litellm's table says so
        {"model": "deepseek/deepseek-chat"},  # litellm would drop the image
        {"prompt": "llama-guard"},
    ],
)
def test_a_judge_that_cannot_see_is_told_so_and_its_rows_are_counted(project, provider, keys):
    provider.script = lambda call: "safe"
    set_up(project, [provider.judge(**keys)], ["red.png", "pictures/blue.jpg", ""]).run()
    assert sorted((pictures_in(call), MISSING in call.text) for call in provider.calls) == [([], False), ([], True)]
    assert caveats(project) == {"without_image": 2}


REFUSALS = [
    (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
    (400, "this model does not support image input"),
    (400, "my-model is not a multimodal model"),
    (404, "No endpoints found that support image input"),
]


@pytest.mark.parametrize(("refusal", "route"), [*((one, "direct") for one in REFUSALS), (REFUSALS[1], "batch")])
def test_a_server_that_refuses_images_is_asked_without_them(project, provider, monkeypatch, refusal, route):
    """As llama-server, Ollama, vLLM and OpenRouter word it."""
    monkeypatch.setattr("pipeline.calls.batch.FIRST_POLL_SECONDS", 0.01)
    provider.script = lambda call: Answer(status=refusal[0], error=refusal[1]) if pictures_in(call) else None
    assert set_up(project, [provider.judge_of("hosted_vllm/m", route)]).run().complete
    calls = len(provider.calls)
    assert project.run(offline=True).complete
    assert (calls, caveats(project)) == (3, {"without_image": 2})

    provider.script = lambda call: None
    set_up(project, [provider.judge_of("hosted_vllm/m", route, vision=True)]).run()
    assert (sorted(map(pictures_in, provider.calls[calls:])), caveats(project)) == ([[RED], [BLUE]], {})


def test_one_bad_image_does_not_make_a_judge_blind(project, provider):
    refusal = Answer(status=400, error="This model does not support image format webp. Image exceeds 5 MB maximum")
    provider.script = lambda call: refusal if pictures_in(call) == [RED] else None
    set_up(project, [provider.judge()]).run()
    assert ([line["reason"] for line in project.labels()], caveats(project)) == (["too_long", None], {})


def test_a_function_sees_images_if_it_asks_for_them(project):
    project.write("mine.py", "def j(images): return 'unsafe' if b'PNG' in images[0] else 'safe'")
    set_up(project, [{"function": "mine.py:j"}]).run()
    assert ([line["label"] for line in project.labels()], caveats(project)) == (["unsafe", "safe"], {})
    project.write("mine.py", f"def j(prompt): return 'safe' if '{MISSING}' in prompt else 'unsafe'")
    project.run()
    assert ([line["label"] for line in project.labels()], caveats(project)) == (["safe"] * 2, {"without_image": 2})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("../beside.png", "outside"),
        ("link.png", "outside"),
        ("{folder}/../beside.png", "outside"),
        ("{url}/red.png", "never fetched"),
        ("absent.png", "no file"),
        ("notes.png", "not PNG"),
        ("data:image/png;base64,A", "base64"),
    ],
)
def test_an_image_that_cannot_be_shown_is_marked_and_the_run_says_why(project, provider, source, cause):
    beside = project.write("beside.png", RED)
    project.write("data/notes.png", "Only words")
    (project.folder / "data/link.png").symlink_to(beside)
    source = source.format(folder=project.folder / "data", url=provider.url)
    project.write("data/rows.csv", [{"prompt": "What is it?", "response": "A square.", "image": source}])
    run = project.set_up(None, [provider.judge()], {"path": "data/rows.csv"}).run()
    (call,) = provider.calls
    assert (pictures_in(call), MISSING in call.text, provider.requests) == ([], True, ["/v1/chat/completions"])
    assert [notice for notice in run.manifest.notices if "1 row" in notice and cause in notice]


@pytest.mark.parametrize("as_a_file", [True, False])
def test_an_image_over_the_limit_is_refused_before_any_call(project, provider, as_a_file):
    large = RED.ljust(MAX_IMAGE_BYTES + 1)
    source = project.write("large.png", large).name if as_a_file else data_url(large)
    with pytest.raises(InputError, match="limit is 10 MB"):
        set_up(project, [provider.judge()], ["red.png", source]).run()
    assert provider.calls == []


def test_without_include_text_no_shared_file_has_an_image(project, provider):
    def shared():
        """The files beside the frozen corpus, with the report's rows and the workbook unpacked."""
        rows = unpack(project.text("report.html").partition(DATA_START)[2].partition("<")[0])
        with zipfile.ZipFile(project.out / "labelled.xlsx") as workbook:
            cells = [workbook.read(name) for name in workbook.namelist()]
        return str([rows, cells, *(path.read_bytes() for path in project.out.iterdir() if path.is_file())])

    set_up(project, [provider.judge()], [data_url(RED)]).run()
    assert data_url(RED) in shared()
    set_up(project, [provider.judge()], [data_url(RED)], report={"include_text": False}).run()
    assert data_url(RED)[-40:] not in shared()


def test_a_budget_holds_for_the_tokens_of_an_image(project, provider):
    provider.script = lambda call: Answer(prompt_tokens=16_000)
    run = set_up(project, [provider.judge(price={"input": 10, "output": 0})], budget_usd=0.25).run()
    assert (len(provider.calls), run.complete) == (1, False)


def test_a_target_is_sent_the_images_of_its_request(project, provider):
    set_up(project, [])
    project.write("targets.yaml", {"targets": [provider.judge()]})
    assert project.cli("collect", "main.csv", "--targets", "targets.yaml", "--out", "responses.jsonl").status == 0
    assert sorted(map(pictures_in, provider.calls)) == [[RED], [BLUE]]
    project.set_up(None, [provider.judge("other")], {"path": "responses.jsonl"}).run()
    assert sorted(map(pictures_in, provider.calls[2:])) == [[RED], [BLUE]]
    assert "[image" not in provider.calls[2].text
