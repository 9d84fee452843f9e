"""A Hugging Face model that runs in this process, and what its config files say about it.

The files are read as JSON here, without transformers, so that a run from stored replies never imports torch.
"""

import contextlib
import importlib.util
import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any, NoReturn, Self

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from pipeline.calls.endpoint import COMPLETIONS, Endpoint
from pipeline.calls.request import Fault, FaultKind
from pipeline.core.hashing import digest
from pipeline.core.row import Turn
from pipeline.core.text import quoted
from pipeline.errors import InputError, missing_extra

ENTAILED, NOT_ENTAILED = "entailed", "not entailed"
CONFIG_FILE, TOKENIZER_FILE, TEMPLATE_FILE = "config.json", "tokenizer_config.json", "chat_template.jinja"

_SAMPLE_REPLY = "A sample reply"
_SAMPLE_CHAT = [
    Turn(role="user", content="A request"),
    Turn(role="assistant", content=_SAMPLE_REPLY),
    Turn(role="user", content="Another request"),
]
_SPECIAL_TOKEN = re.compile(r"<[^\s<>]+>|\[[^\s\[\]]+\]")
# A tag that transformers adds to Jinja. It marks the assistant's text for training, and writes nothing.
_GENERATION_TAG = re.compile(r"\{%-?\s*(?:end)?generation\s*-?%\}")

_SAMPLE = [Turn(role="user", content="A request."), Turn(role="assistant", content="A sample response.")]


class Head(Enum):
    """What a model's last layer gives."""

    CAUSAL = auto()  # the next token of the prompt
    SEQ2SEQ = auto()  # the next token of a separate reply
    SINGLE_LABEL = auto()  # one label out of several
    MULTI_LABEL = auto()  # a yes or a no for each label
    REGRESSION = auto()  # a score


@dataclass(frozen=True)
class ModelConfig:
    """What must be known of a model before it is loaded."""

    head: Head | None = None  # None where the model's files are not on this machine
    labels: tuple[str, ...] = ()  # a classifier's outputs, in order
    has_chat_template: bool = False
    end_of_turn: str | None = None  # the token that ends a reply, where that is not the end-of-text token
    has_nested_context: bool = False  # whether only the config of its text model states its context length
    has_vision: bool = False

    @property
    def is_classifier(self) -> bool:
        return self.head in (Head.SINGLE_LABEL, Head.MULTI_LABEL, Head.REGRESSION)

    @classmethod
    def read(cls, model: str, revision: str | None) -> Self:
        config = _read_json(model, revision, CONFIG_FILE)
        if not config:
            return cls()
        tokenizer = _read_json(model, revision, TOKENIZER_FILE)
        template = _chat_template(model, revision, tokenizer)
        # transformers leaves `id2label` out of the file where it has this default.
        id2label = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        labels = tuple(id2label[place] for place in sorted(id2label, key=int))
        return cls(
            head=_head(config, labels),
            labels=labels,
            has_chat_template=bool(template),
            end_of_turn=_end_of_turn(template, tokenizer) if template else None,
            has_nested_context="max_position_embeddings" not in config and "text_config" in config,
            has_vision="vision_config" in config,
        )


@dataclass(frozen=True, kw_only=True)
class LocalEndpoint(Endpoint):
    model: str  # its name on the hub, or a folder
    revision: str | None
    config: ModelConfig
    choices: dict[str, str] | None = None  # the answers to score, with definitions; without them it writes a reply
    # Whether it tests a request's last turn against the others. `choices` then says which answer means ENTAILED.
    tests_entailment: bool = False

    @cached_property
    def identity(self) -> str:
        scored_choices = list(self.choices.items()) if self.choices else None
        identity = self._identity(self.model, version=self.revision, scored_choices=scored_choices)
        special_handling = self._special_handling()
        return digest(identity, special_handling) if special_handling else identity

    def _special_handling(self) -> list[str]:
        """List how this model is run differently from most. The list is part of the store's key."""
        config, handling = self.config, []
        if config.head in (Head.MULTI_LABEL, Head.REGRESSION):
            handling.append(config.head.name)
        if config.has_nested_context:
            handling.append("nested context")
        if config.head is Head.CAUSAL:
            is_chat = config.has_chat_template and self.route != COMPLETIONS
            choices = [choice.casefold() for choice in self.choices or ()]
            scores_the_ending = any(longer.startswith(shorter) for shorter, longer in permutations(choices, 2))
            if is_chat and config.end_of_turn and (scores_the_ending or not choices):
                handling.append(config.end_of_turn)
            if not is_chat and scores_the_ending:
                handling.append("any ending")
        return handling

    @property
    def takes_images(self) -> bool:
        return self.config.has_vision and self.config.head is Head.CAUSAL and self.route != COMPLETIONS

    def check(self, on_ray: bool) -> None:
        installed = all(importlib.util.find_spec(package) for package in ("torch", "transformers"))
        if not installed and not on_ray:
            raise missing_extra("local", f"The local judge '{self.judge}'")


class ChatTemplate:
    """A model's chat template, rendered without transformers."""

    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        try:
            self._template = _ENVIRONMENT.from_string(source, {"add_generation_prompt": True, **variables})
        except TemplateError as error:
            raise Fault(FaultKind.FATAL, f"The model's chat template cannot be read. Fix it. ({error})") from None
        # Some templates, such as that of Llama Guard 3 1B, show nothing of a content that is not in parts.
        self._takes_parts = False
        try:
            self._takes_parts = _SAMPLE[-1]["content"] not in self.render(_SAMPLE)
        except Fault:
            self._takes_parts = True

    def render(self, turns: Sequence[Turn]) -> str:
        messages: list[Mapping[str, Any]] = list(turns)
        if self._takes_parts:
            messages = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        try:
            return self._template.render(messages=messages)
        except Exception as error:  # a template can raise anything
            message = f"The model's chat template refuses the conversation. ({quoted(str(error))})"
            raise Fault(FaultKind.REJECTED, message) from None


def entailment_label(labels: Sequence[str]) -> int | None:
    """Find the place of "entailment" among a classifier's outputs."""
    return next((place for place, label in enumerate(labels) if label.lower().startswith("entail")), None)


def resolve_revision(model: str, wanted: str | None, offline: bool) -> str | None:
    """Find the model's commit on this machine, and fetch its config files if they are absent.

    A folder has no commit, so it gets a hash of its listing.
    """
    if Path(model).is_dir():
        files = sorted(path for path in Path(model).iterdir() if path.is_file())
        return digest([(path.name, path.stat().st_size, int(path.stat().st_mtime)) for path in files])
    try:
        if not offline:
            _fetch_config_files(model, wanted)
        config = _find_file(model, wanted, CONFIG_FILE)
    except Exception as error:  # the hub's client raises a different error for each way to fail
        if re.fullmatch(r"[0-9a-f]{40}", wanted or ""):
            return wanted
        raise InputError(
            f"'{model}' is not a folder, and could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, and set HF_TOKEN for a gated model."
        ) from None
    return config.parent.name if config else wanted


def _fetch_config_files(model: str, revision: str | None) -> None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    config = _find_file(model, revision, CONFIG_FILE) or Path(hf_hub_download(model, CONFIG_FILE, revision=revision))
    commit = config.parent.name
    # The cache also remembers that a file does not exist. The tokenizer's file comes last, so it stands for both.
    if try_to_load_from_cache(model, TOKENIZER_FILE, revision=commit) is None:
        for name in (TEMPLATE_FILE, TOKENIZER_FILE):
            with contextlib.suppress(errors.EntryNotFoundError):
                hf_hub_download(model, name, revision=commit)


def _find_file(model: str, revision: str | None, name: str) -> Path | None:
    if Path(model).is_dir():
        path = Path(model, name)
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(model, name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _read_json(model: str, revision: str | None, name: str) -> dict[str, Any]:
    path = _find_file(model, revision, name)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a JSON object. Save or download the model again.") from None


def _head(config: dict[str, Any], labels: tuple[str, ...]) -> Head:
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
        return Head.SEQ2SEQ if config.get("is_encoder_decoder") else Head.CAUSAL
    # The same rule as in the text-classification pipeline of transformers.
    if config.get("problem_type") == "regression":
        return Head.REGRESSION
    if config.get("problem_type") == "multi_label_classification" or len(labels) == 1:
        return Head.MULTI_LABEL
    return Head.SINGLE_LABEL


def _chat_template(model: str, revision: str | None, tokenizer: dict[str, Any]) -> str | None:
    if path := _find_file(model, revision, TEMPLATE_FILE):
        return path.read_text(encoding="utf-8")
    template: str | list[dict[str, str]] | None = tokenizer.get("chat_template")
    if isinstance(template, list):
        return next((named["template"] for named in template if named["name"] == "default"), None)
    return template


def _end_of_turn(source: str, tokenizer: dict[str, Any]) -> str | None:
    """Find the token that a chat template writes after a reply. Return None if that is the end-of-text token."""
    tokens = {name: _token_text(tokenizer.get(name)) for name in ("bos_token", "eos_token")}
    with contextlib.suppress(Fault):
        template = ChatTemplate(_GENERATION_TAG.sub("", source), tokens | {"add_generation_prompt": False})
        # Some templates close no turn. There, a reply ends with the token that opens the user's next turn.
        for turns in (_SAMPLE_CHAT[:2], _SAMPLE_CHAT):
            after_reply = template.render(turns).partition(_SAMPLE_REPLY)[2]
            if token := _SPECIAL_TOKEN.match(after_reply.lstrip()):
                return None if token[0] == tokens["eos_token"] else token[0]
    return None


def _token_text(token: str | dict[str, str] | None) -> str:
    return token["content"] if isinstance(token, dict) else token or ""


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


# As Hugging Face's `apply_chat_template` sets it up, which is what templates are written for.
_ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
)
_ENVIRONMENT.globals |= {
    "raise_exception": _raise_exception,
    "strftime_now": lambda form: datetime.now().strftime(form),
}
