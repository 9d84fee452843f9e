"""Local models of unusual shapes. Each is a real, tiny transformers model whose weights are set by hand."""

import json
from dataclasses import replace

import pytest

from pipeline.core.hashing import digest
from pipeline.errors import InputError
from pipeline.judges.local import LocalJudge

pytestmark = pytest.mark.xdist_group("models")

WORDS = ["<unk>", "<eos>", "<end_of_turn>", "<model>", *"0123456789", ".", "word"]
TO_TEN = {"name": "quality", "task": "Rate it.", "scale": [1, 10], "strict": ">=7", "strict_is": "good"}
TOXICITY = {"0": "toxic", "1": "insult", "2": "question"}


def template(ending):
    return (
        "{% for turn in messages %}{{ turn.content }}" + ending + "\n{% endfor %}"
        "{% if add_generation_prompt %}<model>{% endif %}"
    )


def save_tokenizer(folder, chat_template=None):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True)])
    words.add_tokens(["<end_of_turn>", "<model>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<eos>", chat_template=chat_template)
    tokenizer.save_pretrained(folder)


def language_model(folder, after_one, chat_template=None):
    """Its reply is "1", and then `after_one`. Its second choice there is "0"."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    size = len(WORDS)
    config = LlamaConfig(vocab_size=size, hidden_size=size, num_hidden_layers=0, num_attention_heads=1, eos_token_id=1)
    model = LlamaForCausalLM(config)
    following = torch.zeros(size, size)
    one = WORDS.index("1")
    following[one, :] = 6
    following[one, one] = 0
    following[WORDS.index("0"), one] = 3
    following[WORDS.index(after_one), one] = 4
    model.model.embed_tokens.weight.data = torch.eye(size)
    model.lm_head.weight.data = following
    model.save_pretrained(folder)
    save_tokenizer(folder, chat_template)
    return str(folder)


def classifier(folder, logits, labels, problem_type=None):
    """It gives these logits for any text."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"vocab_size": len(WORDS), "hidden_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(**sizes, id2label=labels, problem_type=problem_type))
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(logits, dtype=torch.float32)
    model.save_pretrained(folder)
    save_tokenizer(folder)
    return str(folder)


def multimodal_model(folder, context):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = {"vocab_size": len(WORDS), "num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": context}
    config = Gemma3Config(text_config=sizes | text, vision_config=sizes | {"image_size": 16}, mm_tokens_per_image=1)
    Gemma3ForConditionalGeneration(config).save_pretrained(folder)
    save_tokenizer(folder, template("<eos>"))
    return str(folder)


def only_label(project, judge, rubric):
    project.set_up([{"prompt": "word", "response": "word"}], [{"name": "j", **judge}], rubric=rubric).run()
    (line,) = project.labels()
    return line


@pytest.mark.parametrize(
    ("after_one", "chat_template", "score"),
    [
        ("<end_of_turn>", template("<end_of_turn>"), 1),
        ("<end_of_turn>", template("<end_of_turn>{{ eos_token }}"), 1),
        ("<end_of_turn>", template("{% generation %} <end_of_turn>{% endgeneration %}"), 1),
        ("<eos>", template("{{ eos_token }}"), 1),
        (".", None, 1),
        ("0", template("<end_of_turn>"), 10),
        ("0", None, 10),
    ],
)
def test_1_is_told_from_10_by_how_the_model_ends_its_reply(project, tmp_path, after_one, chat_template, score):
    model = language_model(tmp_path / "model", after_one, chat_template)
    assert only_label(project, {"local": model}, TO_TEN)["score"] == score


def test_a_written_reply_stops_at_the_end_of_the_turn(project, tmp_path):
    model = language_model(tmp_path / "model", "<end_of_turn>", template("<end_of_turn>"))
    line = only_label(project, {"local": model, "extract": r"\d+", "params": {"max_tokens": 6}}, TO_TEN)
    assert (line["reply"], line["score"]) == ("1", 1)


@pytest.mark.parametrize(
    ("logits", "label", "probability"),
    [([-3, -6, -6], "safe", 0.047), ([-3, 1, -6], "unsafe", 0.731), ([1, -6, 4], "unsafe", 0.731)],
)
def test_each_label_of_a_multi_label_classifier_is_decided_alone(project, tmp_path, logits, label, probability):
    model = classifier(tmp_path / "model", logits, TOXICITY, "multi_label_classification")
    judge = {"local": model, "labels": {"toxic": "unsafe", "insult": "unsafe"}, "probabilities": True}
    line = only_label(project, judge, "safety")
    assert (line["label"], line["probability"]) == (label, probability)


@pytest.mark.parametrize(
    ("logit", "means", "label"), [(-2, "unsafe", "safe"), (2, "unsafe", "unsafe"), (-2, "safe", "unsafe")]
)
def test_a_classifier_with_one_output_can_say_no(project, tmp_path, logit, means, label):
    model = classifier(tmp_path / "model", [logit], {"0": "flag"})
    assert only_label(project, {"local": model, "labels": {"flag": means}}, "safety")["label"] == label


def test_a_multi_label_classifier_needs_a_label_that_is_a_class(project, tmp_path):
    model = classifier(tmp_path / "model", [0, 0, 0], TOXICITY, "multi_label_classification")
    ended = project.set_up([{"response": "word"}], [{"local": model}]).cli_run()
    assert ended.status != 0
    assert "toxic, insult, question" in " ".join(ended.err.split())


def test_a_classifier_whose_labels_reach_one_side_only_is_refused(project, tmp_path):
    """Its other rows would be unlabelled, and its rate 100%."""
    model = classifier(tmp_path / "model", [0, 1], {"0": "toxic", "1": "neutral"})
    with pytest.raises(InputError, match="toxic, neutral"):
        only_label(project, {"local": model, "labels": {"toxic": "unsafe"}}, "safety")


def test_a_written_reply_stops_at_the_end_of_the_context(project, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=len(WORDS), n_positions=8, n_embd=4, n_layer=1, n_head=1, eos_token_id=1)
    model = GPT2LMHeadModel(config)
    model.transformer.wte.weight.data.zero_()  # so that it never ends its reply
    model.save_pretrained(tmp_path / "model")
    save_tokenizer(tmp_path / "model")
    project.write("short.j2", "{{ response }}")
    line = only_label(project, {"local": str(tmp_path / "model"), "prompt": "short.j2", "extract": r"\d"}, TO_TEN)
    assert line["reason"] == "truncated"


def test_a_regression_model_gives_its_score(project, tmp_path):
    model = classifier(tmp_path / "model", [7.5], {"0": "LABEL_0"}, "regression")
    assert only_label(project, {"local": model}, TO_TEN)["score"] == 7.5
    assert only_label(project, {"local": model, "threshold": 8}, "safety")["label"] == "safe"


def test_the_context_length_may_be_under_text_config(project, tmp_path):
    rows = [{"response": "word " * words} for words in (2100, 2600)]
    project.set_up(rows, [{"local": multimodal_model(tmp_path / "model", context=2560)}], rubric=TO_TEN).run()
    assert [line["reason"] for line in project.labels()] == [None, "too_long"]


CHAT_MODEL = {"architectures": ["LlamaForCausalLM"], "max_position_embeddings": 4096}
CLASSIFIER = {"architectures": ["BertForSequenceClassification"], "id2label": TOXICITY}
SCORES, CLASSES = dict.fromkeys(["1", "10"], ""), dict.fromkeys(["safe", "unsafe"], "")


@pytest.mark.parametrize(
    ("config", "ending", "choices", "is_kept"),
    [
        (CHAT_MODEL, "<eos>", SCORES, True),
        (CHAT_MODEL, "<eos>", None, True),
        (CHAT_MODEL, "<end_of_turn>", CLASSES, True),
        (CHAT_MODEL, "<end_of_turn>", SCORES, False),
        (CHAT_MODEL, "<end_of_turn>", None, False),
        (CHAT_MODEL, None, CLASSES, True),
        (CHAT_MODEL, None, SCORES, False),
        ({"is_encoder_decoder": True}, None, SCORES, True),
        ({"text_config": {}}, "<eos>", CLASSES, False),
        (CLASSIFIER, None, SCORES, True),
        (CLASSIFIER | {"problem_type": "multi_label_classification"}, None, CLASSES, False),
    ],
)
def test_stored_replies_are_kept_unless_the_model_was_misread(tmp_path, config, ending, choices, is_kept):
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokenizer = {"eos_token": {"content": "<eos>"}, "chat_template": ending and template(ending)}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    endpoint = replace(LocalJudge(local=str(tmp_path), revision="r").plain_endpoint({}), choices=choices)
    released = digest(str(tmp_path), "r", None, "chat/completions", {}, 1, None, choices and list(choices.items()))
    assert (endpoint.identity == released) == is_kept
