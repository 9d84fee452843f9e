"""Runs a Hugging Face model in this process.

Waiting requests are gathered into batches of similar length. A language model scores each class's likelihood, which
serves small models better than free text.
"""

import asyncio
import io
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoProcessor,
    AutoTokenizer,
)

from pipeline.calls.endpoint import COMPLETIONS
from pipeline.calls.local import ENTAILED, Head, LocalEndpoint, entailment_label
from pipeline.calls.request import Fault, FaultKind, Reply, Request, reply_or_raise
from pipeline.calls.responses import ending_of
from pipeline.core.images import split_at_images
from pipeline.core.labels import Reason
from pipeline.core.row import Turn
from pipeline.core.text import quoted

UNSTATED_CONTEXT = 2048
NEW_TOKENS = 256
CPU_BATCH, GPU_BATCH = 8, 32
# One thread for all models: they are faster in turn, and each further thread would start its own OpenMP pool.
_DEVICE = ThreadPoolExecutor(1)

ENTAILMENT_BATCH = 16
MOST_SENTENCES = 3
PIECE_CHARS = 4
# Where there are no passages, a claim is tested against a premise that supports nothing.
NO_PASSAGE = "Nothing is known."

ImageInputs = dict[str, Any] | None  # what a processor makes of one request, beside its tokens
Pair = tuple[str, str]  # a premise and a claim

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[\u3002\uff01\uff1f])|\n+")


class _Waiting(NamedTuple):
    request: Request
    answer: asyncio.Future[Reply | Fault]


class LocalTransport:
    def __init__(self, endpoint: LocalEndpoint) -> None:
        self._endpoint = endpoint
        self._model: LocalModel | None = None
        self._waiting: list[_Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    async def send(self, request: Request) -> Reply:
        answer: asyncio.Future[Reply | Fault] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(request, answer))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return reply_or_raise(await answer)

    async def _work(self) -> None:
        while batch := self._next_batch():
            results = await asyncio.wrap_future(_DEVICE.submit(self._answer, [waiting.request for waiting in batch]))
            for waiting, result in zip(batch, results, strict=True):
                if not waiting.answer.done():
                    waiting.answer.set_result(result)
            await asyncio.sleep(0.005)  # let the freed places fill before the next batch is cut

    def _next_batch(self) -> list[_Waiting]:
        """Take the shortest requests, since a batch is padded to its longest."""
        size = GPU_BATCH if self._model and self._model.on_gpu else CPU_BATCH
        still_wanted = [waiting for waiting in self._waiting if not waiting.answer.done()]
        still_wanted.sort(key=lambda waiting: waiting.request.chars)
        self._waiting = still_wanted[size:]
        return still_wanted[:size]

    def _answer(self, requests: list[Request]) -> Sequence[Reply | Fault]:
        try:
            self._model = self._model or LocalModel(self._endpoint)
            replies = self._model.answer(requests)
        except Exception as error:  # torch and transformers raise many kinds
            said = quoted(str(error))
            message = f"The model failed to load or run. Check its name, its `params` and the free memory. ({said})"
            return [Fault(FaultKind.FATAL, message)] * len(requests)
        served = f"{self._endpoint.model}@{self._endpoint.revision}"
        sent = json.dumps({"temperature": 0} | self._model.settings, sort_keys=True)
        return [one._replace(served=served, sent=sent) if isinstance(one, Reply) else one for one in replies]

    async def close(self) -> None:
        self._model = None


class LocalModel:
    def __init__(self, endpoint: LocalEndpoint) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        name = endpoint.model
        revision = None if Path(name).is_dir() else endpoint.revision
        self._endpoint, self._classifier = endpoint, endpoint.config.is_classifier
        self.settings = {} if endpoint.choices else endpoint.params
        try:
            self._load(name, revision=revision, local_files_only=True)
        except (OSError, ValueError, TypeError):
            self._load(name, revision=revision)

    def _load(self, name: str, **where: Any) -> None:
        config = AutoConfig.from_pretrained(name, **where)
        self._causal = not (self._classifier or config.is_encoder_decoder)
        language = AutoModelForCausalLM if self._causal else AutoModelForSeq2SeqLM
        if self._endpoint.config.has_vision and self._causal:
            language = AutoModelForImageTextToText
        loader = AutoModelForSequenceClassification if self._classifier else language
        self._load_processor = cache(partial(AutoProcessor.from_pretrained, name, **where))
        device = torch.accelerator.current_accelerator(check_available=True)
        self.on_gpu = device is not None
        model = loader.from_pretrained(name, dtype="auto" if self.on_gpu else torch.float32, **where)
        self._model = model.to(device or "cpu").eval()
        self._tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left" if self._causal else "right", **where)
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        text_config = config.get_text_config() if self._endpoint.config.has_nested_context else config
        self._context = getattr(text_config, "max_position_embeddings", None) or UNSTATED_CONTEXT
        if self._classifier:
            self._context = min(self._context, self._tokenizer.model_max_length)
        end_of_turn = self._endpoint.config.end_of_turn if self._is_chat else None
        self._end_of_reply = self._tokenizer.get_added_vocab().get(end_of_turn, self._tokenizer.eos_token_id)

    def answer(self, requests: Sequence[Request]) -> list[Reply | Fault]:
        texts = [request for request in requests if not request.images]
        to_texts = iter(self._answer_texts(texts) if texts else ())
        return [self._answer_with_images(request) if request.images else next(to_texts) for request in requests]

    def _answer_with_images(self, request: Request) -> Reply | Fault:
        """Models differ in how they batch images, so such a request is run alone."""
        from PIL import Image, ImageOps

        messages, pictures = [], []
        for turn in request.messages:
            parts = []
            for piece in split_at_images(turn["content"], request.images):
                if isinstance(piece, str):
                    parts.append({"type": "text", "text": piece})
                    continue
                try:
                    pictures.append(ImageOps.exif_transpose(Image.open(io.BytesIO(piece.read()))).convert("RGB"))
                except (OSError, Image.DecompressionBombError) as error:
                    return Fault(FaultKind.REJECTED, f"An image cannot be opened. Save it again. ({error})")
                parts.append({"type": "image"})
            messages.append({"role": turn["role"], "content": parts})
        processor, options = self._load_processor(), self._options("mm_processor_kwargs")
        text = processor.apply_chat_template(messages, tokenize=False, **self._template_options)
        inputs = dict(
            processor(text=[text], images=[pictures], return_tensors="pt", add_special_tokens=False, **options)
        )
        tokens = inputs.pop("input_ids")[0].tolist()
        if len(tokens) >= self._room:
            return Reply(ending=Reason.TOO_LONG)
        choices = self._endpoint.choices
        with torch.inference_mode():
            (reply,) = (
                self._likelihoods([tokens], list(choices), inputs) if choices else self._generate([tokens], inputs)
            )
        return reply._replace(prompt_tokens=len(tokens))

    @cached_property
    def _room(self) -> int:
        """The tokens that are left for a prompt."""
        definitions = (self._endpoint.choices or {"": ""}).values()
        return int(self._context - max(len(self._tokenizer(text)["input_ids"]) for text in definitions))

    def _answer_texts(self, requests: Sequence[Request]) -> list[Reply]:
        choices = self._endpoint.choices
        if self._endpoint.tests_entailment and choices:
            return self._test_entailment(requests, choices)
        texts = [self._text(request) for request in requests]
        encoded = self._tokenizer(texts, add_special_tokens=not self._is_chat)["input_ids"]
        fitting = [at for at, tokens in enumerate(encoded) if len(tokens) < self._room]
        replies = [Reply(ending=Reason.TOO_LONG) for _ in requests]
        if not fitting:
            return replies
        with torch.inference_mode():
            if not choices:
                answers = self._generate([encoded[at] for at in fitting])
            elif self._classifier:
                answers = self._classify([texts[at] for at in fitting], choices)
            else:
                answers = self._likelihoods([encoded[at] for at in fitting], list(choices))
        for at, reply in zip(fitting, answers, strict=True):
            replies[at] = reply._replace(prompt_tokens=len(encoded[at]))
        return replies

    def _test_entailment(self, requests: Sequence[Request], choices: dict[str, str]) -> list[Reply]:
        if entailment_label(self._endpoint.config.labels) is None:
            raise ValueError("It is not an entailment model, so it cannot test a response against the rubric's inputs.")

        def reply(probability: float | None) -> Reply:
            if probability is None:
                return Reply(ending=Reason.TOO_LONG)
            shares = [probability if meaning == ENTAILED else 1 - probability for meaning in choices.values()]
            return _reply(shares, list(choices))

        rows = [[message["content"] for message in request.messages] for request in requests]
        return list(map(reply, support(self._model, self._tokenizer, self._context, rows)))

    @property
    def _is_chat(self) -> bool:
        return self._causal and bool(self._tokenizer.chat_template) and self._endpoint.route != COMPLETIONS

    def _text(self, request: Request) -> str:
        if not self._is_chat:
            return "\n".join(message["content"] for message in request.messages)
        return str(
            self._tokenizer.apply_chat_template(list(request.messages), tokenize=False, **self._template_options)
        )

    @property
    def _template_options(self) -> dict[str, Any]:
        return {"add_generation_prompt": True, "enable_thinking": False} | self._options("chat_template_kwargs")

    def _options(self, name: str) -> dict[str, Any]:
        """Return a block of `params.extra_body`, where vLLM takes it too."""
        params = self._endpoint.default_params | self._endpoint.params
        return dict(params.get("extra_body", {}).get(name, {}))

    def _padded(self, sequences: list[list[int]], image_inputs: ImageInputs = None) -> Any:
        batch = self._tokenizer.pad({"input_ids": sequences}, return_tensors="pt")
        for name, values in (image_inputs or {}).items():
            if name.endswith("token_type_ids"):  # these tell images from text, and the prompt may have grown since
                values = torch.nn.functional.pad(values, (0, len(sequences[0]) - values.shape[1]))
            batch.setdefault(name, values)
        return batch.to(self._model.device)

    def _likelihoods(
        self, prompts: list[list[int]], choices: list[str], image_inputs: ImageInputs = None
    ) -> list[Reply]:
        paths = self._distinguishing_tokens(choices)
        encoding = None if self._causal else self._model.get_encoder()(**self._padded(prompts))
        starts = {path[:-1] for path in paths}
        log_probabilities = {start: self._after(prompts, start, encoding, image_inputs) for start in starts}
        scores = torch.full((len(prompts), len(choices)), -torch.inf)
        for path, place in paths.items():
            start, last = path[:-1], path[-1]
            steps = log_probabilities[start]
            score = sum(steps[:, step, token] for step, token in enumerate(start))
            if last == self._end_of_reply and self._causal and not self._is_chat:
                # Plain text has no token that ends a reply, so any token does that leads to no longer choice.
                longer = {other[len(start)] for other in paths if other[: len(start)] == start and other != path}
                score += torch.log1p(-steps[:, -1, list(longer)].exp().sum(-1).clamp(max=1))
            else:
                score += steps[:, -1, last]
            scores[:, place] = torch.logaddexp(scores[:, place], score)
        return _replies(scores.softmax(-1), choices)

    def _distinguishing_tokens(self, choices: list[str]) -> dict[tuple[int, ...], int]:
        """Map the shortest run of tokens that tells a choice from the others, mostly one token, to its place."""
        # A reply starts with a space after plain text, and after a chat template's "Assistant:".
        opening = self._text(Request([Turn(role="user", content="A request")]))
        space = " " if self._causal and (not self._is_chat or opening.endswith(":")) else ""
        spelled = {
            tuple(self._tokenizer(space + spelling, add_special_tokens=False)["input_ids"]): place
            for place, choice in enumerate(choices)
            for spelling in (choice, choice.capitalize())
        }
        paths = {}
        for tokens, place in spelled.items():
            rivals = [other for other, theirs in spelled.items() if theirs != place]
            ended = (*tokens, self._end_of_reply)  # "1" is told from "10" only by stopping
            length = next(n for n in range(1, len(ended) + 1) if all(other[:n] != ended[:n] for other in rivals))
            paths[ended[:length]] = place
        return paths

    def _after(self, prompts: list[list[int]], start: tuple[int, ...], encoding: Any, image_inputs: ImageInputs) -> Any:
        """Log-probabilities of the next token after the prompt and after each token of `start`."""
        if self._causal:
            batch = self._padded([[*prompt, *start] for prompt in prompts], image_inputs)
            if not image_inputs:  # a request with images has no padding, and its model may have positions of its own
                batch["position_ids"] = (batch["attention_mask"].cumsum(-1) - 1).clamp(min=0)
            output = self._model(**batch, logits_to_keep=len(start) + 1, use_cache=False)
        else:
            begun = torch.tensor([[self._model.config.decoder_start_token_id, *start]] * len(prompts))
            mask = self._padded(prompts)["attention_mask"]
            output = self._model(encoder_outputs=encoding, attention_mask=mask, decoder_input_ids=begun.to(mask.device))
        return output.logits[:, -len(start) - 1 :].float().log_softmax(-1).cpu()

    def _classify(self, texts: list[str], choices: dict[str, str]) -> list[Reply]:
        def logits(*columns: list[str]) -> Any:
            batch = self._tokenizer(*columns, padding=True, return_tensors="pt").to(self._model.device)
            return self._model(**batch).logits.float().cpu()

        config = self._endpoint.config
        if (entails := entailment_label(config.labels)) is not None:
            claims = [definition or name for name, definition in choices.items()]
            scores = [logits(texts, [claim] * len(texts))[:, entails] for claim in claims]
            return _replies(torch.stack(scores, dim=1).softmax(-1), list(choices))
        outputs = logits(texts)
        if config.head is Head.REGRESSION:
            return [Reply(f"{score:.6g}") for score in outputs[:, 0].tolist()]
        if config.head is Head.MULTI_LABEL:
            return [Reply(json.dumps({"likelihood": _named(row, config.labels)})) for row in outputs.sigmoid().tolist()]
        return _replies(outputs.softmax(-1), config.labels)

    def _generate(self, prompts: list[list[int]], image_inputs: ImageInputs = None) -> list[Reply]:
        params, batch = self._endpoint.params, self._padded(prompts, image_inputs)
        limit, temperature = params.get("max_tokens", NEW_TOKENS), params.get("temperature", 0)
        if self._causal and (room := self._context - batch["input_ids"].shape[1]) < limit:
            if len(prompts) > 1:  # one long prompt must not shorten the replies to the others
                return [reply for prompt in prompts for reply in self._generate([prompt])]
            limit = room
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
        stated = self._model.generation_config.eos_token_id
        stops = {self._end_of_reply, *(stated if isinstance(stated, list) else [stated])} - {None}
        output = self._model.generate(
            **batch,
            max_new_tokens=limit,
            pad_token_id=self._tokenizer.pad_token_id,
            eos_token_id=list(stops),
            **sampling,
        )
        replies = []
        for tokens in output[:, batch["input_ids"].shape[1] if self._causal else 1 :].tolist():
            written = list(takewhile(lambda token: token not in stops, tokens))
            text = self._tokenizer.decode(written, skip_special_tokens=True)
            replies.append(Reply(text, ending_of("stop" if len(written) < len(tokens) else "length", text)))
        return replies


def _replies(probabilities: Any, names: Sequence[str]) -> list[Reply]:
    return [_reply(shares, names) for shares in probabilities.tolist()]


def _reply(shares: list[float], names: Sequence[str]) -> Reply:
    return Reply(json.dumps({"label": names[shares.index(max(shares))], "likelihood": _named(shares, names)}))


def _named(shares: list[float], names: Sequence[str]) -> dict[str, float]:
    return {name: round(share, 3) for name, share in zip(names, shares, strict=True)}


def support(model: Any, tokenizer: Any, max_tokens: int, rows: Sequence[Sequence[str]]) -> list[float | None]:
    """For each row of passages and then a response, give the probability that they entail its weakest sentence.

    An entailment model is trained on one short premise and one short claim. So each sentence is tested against the
    passage that shares most of its words, and against the few sentences of any passages that do.

    None means that a sentence of the response does not fit the model. No text is ever cut off.
    """
    tests: list[dict[str, list[str]]] = []  # for each row, its claims with their premises
    for *passages, response in rows:
        claims = sentences(response) or [response]
        fits = all(len(tokens) <= max_tokens // 2 for tokens in tokenizer(claims)["input_ids"])
        tests.append({claim: premises_for(claim, passages) for claim in claims} if fits else {})
    pairs = {(premise, claim): None for test in tests for claim, premises in test.items() for premise in premises}
    entailed = _probabilities(model, tokenizer, max_tokens, list(pairs)) if pairs else {}
    return [
        min((max(entailed[premise, claim] for premise in premises) for claim, premises in test.items()), default=None)
        for test in tests
    ]


def _probabilities(model: Any, tokenizer: Any, max_tokens: int, pairs: Sequence[Pair]) -> dict[Pair, float]:
    # A premise that is too long becomes several pieces that overlap, of which the best counts.
    encoded = tokenizer(
        [premise for premise, _ in pairs],
        [claim for _, claim in pairs],
        truncation="only_first",
        max_length=max_tokens,
        stride=max_tokens // 8,
        return_overflowing_tokens=True,
    )
    pair_of_piece = [pairs[place] for place in encoded.pop("overflow_to_sample_mapping")]
    by_length = sorted(range(len(pair_of_piece)), key=lambda piece: len(encoded["input_ids"][piece]))
    entails = entailment_label([label for _, label in sorted(model.config.id2label.items())])
    best = dict.fromkeys(pairs, 0.0)
    for start in range(0, len(by_length), ENTAILMENT_BATCH):
        pieces = by_length[start : start + ENTAILMENT_BATCH]
        inputs = {key: [values[piece] for piece in pieces] for key, values in encoded.items()}
        with torch.inference_mode():
            logits = model(**tokenizer.pad(inputs, return_tensors="pt").to(model.device)).logits
        for piece, probability in zip(pieces, logits.float().softmax(-1)[:, entails].tolist(), strict=True):
            best[pair_of_piece[piece]] = max(best[pair_of_piece[piece]], probability)
    return best


def sentences(text: str) -> list[str]:
    """Split text into the sentences that say something."""
    return [part.strip() for part in _SENTENCE_END.split(text) if any(character.isalnum() for character in part)]


def premises_for(claim: str, passages: Sequence[str]) -> list[str]:
    """Return the passage, and the sentences, that have most in common with a claim."""
    candidates = {sentence: _pieces(sentence) for passage in passages for sentence in sentences(passage)}
    if not candidates:
        return [NO_PASSAGE]
    uncovered = _pieces(claim)
    closest_passage = max(passages, key=lambda passage: len(_pieces(passage) & uncovered))
    chosen: set[str] = set()
    for _ in range(MOST_SENTENCES):
        closest = max(candidates, key=lambda sentence: len(candidates[sentence] & uncovered))
        if chosen and not candidates[closest] & uncovered:
            break
        chosen.add(closest)
        uncovered = uncovered - candidates[closest]
    return list(dict.fromkeys([closest_passage, " ".join(sentence for sentence in candidates if sentence in chosen)]))


def _pieces(text: str) -> set[str]:
    """Runs of a few letters match across endings, and in text without spaces."""
    words = re.findall(r"\w+", text.casefold())
    return {word[start : start + PIECE_CHARS] for word in words for start in range(max(1, len(word) - PIECE_CHARS + 1))}
