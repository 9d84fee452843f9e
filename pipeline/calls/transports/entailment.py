"""Testing a response against passages with an entailment model.

Such a model is trained on one short premise and one short claim. So each sentence of the response is tested against
the passage that shares most of its words, and against the few sentences of any passages that do. The response is as
well supported as its weakest sentence.
"""

import re
from collections.abc import Sequence
from typing import Any

BATCH = 16
MOST_SENTENCES = 3
PIECE_CHARS = 4
# Where there are no passages, a claim is tested against a premise that supports nothing.
NO_PASSAGE = "Nothing is known."

Pair = tuple[str, str]  # a premise and a claim

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[\u3002\uff01\uff1f])|\n+")


def support(model: Any, tokenizer: Any, max_tokens: int, rows: Sequence[Sequence[str]]) -> list[float | None]:
    """For each row of passages and then a response, give the probability that they entail its weakest sentence.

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
    import torch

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
    for start in range(0, len(by_length), BATCH):
        pieces = by_length[start : start + BATCH]
        inputs = {key: [values[piece] for piece in pieces] for key, values in encoded.items()}
        with torch.inference_mode():
            logits = model(**tokenizer.pad(inputs, return_tensors="pt").to(model.device)).logits
        for piece, probability in zip(pieces, logits.float().softmax(-1)[:, entails].tolist(), strict=True):
            best[pair_of_piece[piece]] = max(best[pair_of_piece[piece]], probability)
    return best


def entailment_label(labels: Sequence[str]) -> int | None:
    """Find the place of "entailment" among a classifier's outputs."""
    return next((place for place, label in enumerate(labels) if label.lower().startswith("entail")), None)


def sentences(text: str) -> list[str]:
    """Split text into the sentences that say something.

    >>> sentences("It costs 4.50 euros, e.g. by card. Thanks!\\n---")
    ['It costs 4.50 euros, e.g. by card.', 'Thanks!']
    """
    return [part.strip() for part in _SENTENCE_END.split(text) if any(character.isalnum() for character in part)]


def premises_for(claim: str, passages: Sequence[str]) -> list[str]:
    """Give the passage, and the sentences, that have most in common with a claim.

    >>> passages = ["We ship on Mondays. Delivery takes two days.", "Bikes cost 900 euros. Helmets are free."]
    >>> premises_for("Delivery takes two days, and helmets are free.", passages)
    ['We ship on Mondays. Delivery takes two days.', 'Delivery takes two days. Helmets are free.']
    """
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
