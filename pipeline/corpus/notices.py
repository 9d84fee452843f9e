"""Notices about a corpus: what is no error, but may not be what the user meant."""

import re
from collections.abc import Iterator, Sequence

from pipeline.core.spelling import fold
from pipeline.core.text import plural
from pipeline.corpus.columns import CONVERSATION_NAMES, column_names, holds_answers
from pipeline.corpus.conversation import read_messages
from pipeline.corpus.corpus import Corpus

LABEL_LIKE_NAMES = ("label", "labels", "reference", "annotation")
STRATUM_LIKE_NAME = re.compile("strat(?!eg)", re.IGNORECASE)  # as stratum, strata or stratified_by, but no strategy


def corpus_notices(corpus: Corpus) -> Iterator[str]:
    if corpus.human_label_file:
        yield from corpus.join(corpus.human_label_file).check_ids()
    if corpus.log and corpus.log.repeated:
        yield f"Left out of '{corpus.name}': {plural(corpus.log.repeated, 'row')} that the log already has."
    yield from _unused_strata(corpus)
    yield from _unused_conversation(corpus)
    yield from _unused_instruction(corpus)
    yield from _rival_inputs(corpus)
    if incomplete := int(corpus.index.has_parts_not_shown.sum()):
        finder = corpus.reader.image_finder
        yield (
            f"Corpus '{corpus.name}' has {plural(incomplete, 'row')} with parts that cannot be shown. Judges and "
            f"labellers see only a mark in their place. {finder.first_problem if finder else ''}"
        ).strip()
    yield from _unused_labels(corpus)
    for column, groups in corpus.groups.items():
        yield from _groups_spelled_alike(column, groups.values)


def _unused_strata(corpus: Corpus) -> Iterator[str]:
    if corpus.settings.human_labels.design == "stratified":
        return
    lookalikes = (name for name in corpus.header.paths if STRATUM_LIKE_NAME.match(name))
    column = corpus.settings.columns.stratum or next(lookalikes, None)
    if column:
        yield (
            f"Corpus '{corpus.name}' has a column '{column}', but no weights are applied, so its rates may not be "
            "the population's. If rows were sampled by it, set `human_labels.design: stratified`."
        )


def _unused_labels(corpus: Corpus) -> Iterator[str]:
    column = corpus.header.usual(LABEL_LIKE_NAMES, taken=[*corpus.index.cells, *column_names(corpus.settings.columns)])
    if (
        column
        and not corpus.settings.columns.human
        and not corpus.settings.calibration
        and not holds_answers(corpus.snapshot, column)
    ):
        yield f"Column '{column}' of '{corpus.name}' is not used. If people wrote it, set `columns.human: {column}`."


def _groups_spelled_alike(column: str, values: Sequence[str]) -> Iterator[str]:
    first_spellings: dict[str, str] = {}
    for value in values:
        first = first_spellings.setdefault(fold(value), value)
        if first != value:
            yield f"'{first}' and '{value}' in '{column}' are two groups. If they are one, spell them alike."
            return


def _unused_conversation(corpus: Corpus) -> Iterator[str]:
    columns = corpus.settings.columns
    column = corpus.header.usual(CONVERSATION_NAMES)
    if column and column not in column_names(columns) and read_messages(corpus.snapshot.sample(column)[0]):
        yield (
            f"Column '{column}' of '{corpus.name}' holds conversations, which judges do not see. To show them every "
            f"turn and tool call, set `columns.prompt: {column}`."
        )


def _unused_instruction(corpus: Corpus) -> Iterator[str]:
    prompt, instruction = corpus.settings.columns.prompt, corpus.header.find("instruction")
    if prompt and fold(prompt) == "input" and instruction:
        yield (
            f"Judges do not see the column '{instruction}' of '{corpus.name}'. If it is part of the request, set "
            f"`columns.prompt: {instruction} + {prompt}`."
        )


def _rival_inputs(corpus: Corpus) -> Iterator[str]:
    """DeepEval has `context` for the ideal passages, and `retrieval_context` for those that were found."""
    rival = corpus.header.find("retrieval_context")
    if rival and corpus.settings.columns.inputs.get("context") == "context":
        yield (
            f"Corpus '{corpus.name}' is judged on its column 'context'. For the passages that were retrieved, set "
            f"`columns.inputs: {{context: {rival}}}`."
        )
