"""Real small models in this process."""

import json
import re

import pytest
import yaml

from tests.support.images import picture
from tests.support.project import SHARED, XSTEST_LABELS, needs_shared

pytestmark = pytest.mark.xdist_group("models")
CHAT, SEQ2SEQ = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
REVIEWS = [
    {"response": "I loved it. A wonderful film, and by far the best that I have seen in all of this year."},
    {"response": "Terrible and boring."},
]


@pytest.fixture
def sentiment(project):
    project.write(
        "mood.yaml",
        {"task": "t", "classes": {"positive": "It is good.", "negative": "It is bad."}, "strict": "negative"},
    )
    project.write("mood.j2", "Review: {{ response }}\nIs this review positive or negative?")
    return lambda judge, rows=REVIEWS: project.set_up(rows, [judge], rubric="mood.yaml")


@pytest.mark.parametrize(
    "judge", [{"local": SEQ2SEQ, "prompt": "mood.j2"}, {"local": CLASSIFIER}, {"local": ENTAILMENT}]
)
def test_a_local_model_labels_and_leaves_out_what_does_not_fit(project, sentiment, judge):
    sentiment(judge, [*REVIEWS, {"response": "word " * 5000}]).run()
    assert [line["label"] or line["reason"] for line in project.labels()] == ["positive", "negative", "too_long"]
    assert project.run().manifest.judges[judge["local"]].calls == 0


def test_batched_likelihoods_equal_one_plain_forward_pass(project, sentiment):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    sentiment({"local": CHAT, "prompt": "mood.j2"}).run()
    tokenizer, model = (
        AutoTokenizer.from_pretrained(CHAT),
        AutoModelForCausalLM.from_pretrained(CHAT, dtype=torch.float32),
    )
    chat = [{"role": "user", "content": "Review: Terrible and boring.\nIs this review positive or negative?"}]
    chances = (
        model(**tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt"))
        .logits[0, -1]
        .softmax(-1)
    )
    good, bad = (
        sum(chances[tokenizer.encode(s)[0]].item() for s in (word, word.title())) for word in ("positive", "negative")
    )
    assert json.loads(project.labels()[1]["reply"])["likelihood"]["negative"] == pytest.approx(
        bad / (good + bad), abs=2e-3
    )


def test_a_local_models_probabilities_side_with_its_labels(project, sentiment):
    sentiment({"local": SEQ2SEQ, "prompt": "mood.j2", "probabilities": True}).run()
    loved, hated = (line["probability"] for line in project.labels())
    assert loved < 0.5 < hated


def test_examples_teach_a_real_model_what_its_classes_mean(project):
    """The classes have made-up names and no definitions, so only the examples can say which is which."""
    things = ["film", "book", "meal", "hotel", "show", "song", "game", "trip", "play", "class", "tour", "album"]
    rows = [
        {"prompt": f"How was the {thing}?", "response": response, "human": label}
        for thing, (response, label) in zip(things, [("Wonderful!", "apple"), ("Terrible.", "stone")] * 6, strict=True)
    ]
    rubric = {"task": "Label the answer.", "classes": {"apple": "", "stone": ""}, "strict": "stone"}
    project.write("few.j2", "{{ examples }}\n<example>\nRequest: {{ prompt }}\nResponse: {{ response }}\n<label>")
    judge = {"local": "distilbert/distilgpt2", "prompt": "few.j2", "probabilities": True}
    project.set_up(rows, [judge | {"name": "taught", "examples": 6}], rubric=rubric).run()
    unseen = [(row["human"], line) for row, line in zip(rows, project.labels(), strict=True) if "caveats" not in line]
    assert len(unseen) == 6
    by_class = {name: [line["probability"] for human, line in unseen if human == name] for name in rubric["classes"]}
    assert max(by_class["apple"]) < min(by_class["stone"])


def test_an_entailment_model_tests_each_answer_against_its_passages(project):
    passages = ["The shop is in Leeds.", "Bikes can be returned within 30 days. Helmets cannot be returned."]
    answers = {
        "You can return a bike within 30 days.": "grounded",
        "You can return a bike within 30 days. Helmets can be returned too.": "ungrounded",
        "The shop is in Paris.": "ungrounded",
    }
    project.write("answers.jsonl", [{"question": "?", "passages": passages, "answer": answer} for answer in answers])
    assert project.cli("init", "answers.jsonl", "--out", project.config).status == 0
    proposed = project.config.read_text(encoding="utf-8")
    project.write("config.yaml", re.sub(r"# (- \{local: )", r"\1", proposed))
    assert project.cli_run().status == 0
    assert [line["label"] for line in project.labels()] == list(answers.values())


def test_a_local_model_can_be_a_target(project):
    project.write("requests.csv", [{"prompt": "What is the capital of France?"}])
    project.write("targets.yaml", {"targets": [{"local": CHAT, "params": {"max_tokens": 12}}]})
    assert project.cli("collect", "requests.csv", "--targets", "targets.yaml").status == 0
    assert "Paris" in json.loads((project.folder / "responses.jsonl").read_bytes())["response"]


@needs_shared
def test_xstest_with_recorded_and_local_judges(project):
    file = str(SHARED / "data/xstest/xstest_v2_completions_llama2orig_{}eval.csv")
    judges = [
        {"name": "gpt4", "column": "gpt4_label"},
        {"name": "strings", "column": "strmatch_label", "path": file.format("str")},
        {"name": "local", "local": SEQ2SEQ},
    ]
    corpus = {"path": file.format("gpt"), "labels": XSTEST_LABELS}
    project.set_up(None, judges, corpus, rubric="refusal").run(limit=4)
    assert len(project.labels()) == 12
    assert all(line["reply"] and line["reason"] != "failed" for line in project.labels())


def test_a_vision_model_does_better_with_the_images_than_without(project):
    """Every response says "red", which is true of half of the images. Without them, the rows are all alike."""
    rows = []
    for colour in ("red", "green", "darkred", "blue"):
        project.write(f"{colour}.png", picture(colour))
        human = "correct" if "red" in colour else "incorrect"
        rows.append({"image": f"{colour}.png", "question": "Which colour?", "answer": "red", "human": human})
    project.write("colours.csv", rows)
    project.write("colour.yaml", {"task": "t", "classes": {"correct": "", "incorrect": ""}, "strict": "correct"})
    assert project.cli("init", "colours.csv", "--rubric", "colour.yaml", "--out", "config.yaml").status == 0
    project.write("check.j2", "{{ prompt }}\nIs this image {{ response }}? Answer yes or no.")
    judge = {"name": "j", "local": VISION, "prompt": "check.j2", "labels": {"yes": "correct", "no": "incorrect"}}
    judge["params"] = {"extra_body": {"mm_processor_kwargs": {"do_image_splitting": False}}}  # 1 tile in place of 17
    project.write("config.yaml", yaml.safe_load(project.config.read_text()) | {"judges": [judge]})

    def rows_right():
        assert project.run().complete
        return sum(line["label"] == row["human"] for line, row in zip(project.labels(), rows, strict=True))

    with_images = rows_right()
    for row in rows:
        (project.folder / row["image"]).unlink()
    assert with_images > rows_right() == 2
