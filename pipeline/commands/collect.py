"""`collect`: put a file of requests to target models, and write their responses as a corpus."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.calls.asking import Answers, Job
from pipeline.calls.session import LiveSession, Session
from pipeline.calls.store import Store, open_store
from pipeline.core.hashing import digest
from pipeline.core.images import with_data_urls
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, Silent
from pipeline.core.row import Record, Turn
from pipeline.core.settings import validate
from pipeline.corpus.corpus import Corpus, freeze_corpus
from pipeline.corpus.files import reading
from pipeline.corpus.importers import REQUEST_SOURCE, TARGET_MODEL, TARGET_TEMPERATURE
from pipeline.corpus.settings import CorpusSettings
from pipeline.corpus.tables import json_lines
from pipeline.errors import InputError
from pipeline.judges.base import Judge
from pipeline.judges.models import TargetQuestion, target_question
from pipeline.judges.prompts import TargetPrompt
from pipeline.runner.config import JudgesLike, load_judges
from pipeline.runner.directory import scratch_folder
from pipeline.runner.project import RUNS, STORE, PathLike, keys_of_run

FILLED_IN_BY_A_REPLY = ("response", "problem", TARGET_TEMPERATURE)


@dataclass
class Collected:
    path: Path
    rows: int
    missing: dict[str, str]  # each target that did not finish, with the cause

    @property
    def complete(self) -> bool:
        return not self.missing


def collect(
    requests: PathLike,
    targets: JudgesLike,
    out: PathLike,
    *,
    source: str | None = None,
    column: str | None = None,
    samples: int = 1,
    temperature: float | None = None,
    budget_usd: float | None = None,
    cache: PathLike | None = None,
    progress: Progress | None = None,
) -> Collected:
    """Put a file of requests to target models, and write their responses as a corpus.

    Args:
        requests: A table with a column of requests.
        targets: The models to ask, written as judges are. A target's `repeats` are its samples for each request.
        out: The JSONL file to write. If it exists, it is replaced only where nothing in it would be lost.
        source: Where the requests come from, for the checklist.
        column: The column of requests, where its name is not a usual one.
        samples: The responses to each request, for targets without `repeats`.
        temperature: For targets that set none.
        budget_usd: The most that this call may spend.
        cache: The store of replies. By default, `runs/cache.sqlite` beside `out`.
        progress: As for `run`.

    Returns:
        The corpus's `path`, its `rows`, whether it is `complete`, and which targets are `missing` and why.

    Example:
        >>> target = {"model": "hosted_vllm/my-model", "api_base": server_url}
        >>> pipeline.collect("replies.csv", [target], "responses.jsonl", samples=2).rows
        160
    """
    models, requests_file, out = load_judges(targets), Path(requests).expanduser().absolute(), Path(out)
    settings = validate(
        CorpusSettings, {"path": requests_file, "source": source, "columns": {"prompt": column}}, "collect"
    )
    _check_arguments(requests_file, models, out)
    store_path = Path(cache) if cache else out.parent / RUNS / STORE
    with (
        scratch_folder() as folder,
        open_store(store_path) as store,
        keys_of_run(requests_file.parent, [target.folder for target in models]) as keys,
    ):
        corpus = _freeze_requests(settings, folder)
        questions = [
            target_question(target, keys.environment(target.folder), samples, temperature) for target in models
        ]

        offline = Session(store)
        stored = _ask(questions, corpus, offline)
        if out.exists():
            _check_nothing_would_be_lost(out, _records(questions, stored, corpus, store))

        session = LiveSession(store, progress or Silent(), budget_usd)
        for question in questions:
            if offline.quotes[question.endpoint.judge].calls:
                session.check(question.endpoint)
        answers = _ask(questions, corpus, session)
        _write(out, _records(questions, answers, corpus, store))

    missing = {}
    for target, answered in zip(models, answers, strict=True):
        if answered.labels.has(Reason.FAILED):
            tally = session.tallies[target.name]
            missing[target.name] = tally.stopped or tally.last_fault or ""
    return Collected(out, sum(answered.labels.codes.size for answered in answers), missing)


def _check_arguments(requests: Path, targets: Sequence[Judge], out: Path) -> None:
    if out.suffix.lower() != ".jsonl" or out.absolute() == requests:
        raise InputError(
            "The corpus is written as JSONL, to a file of its own. Name one, such as --out responses.jsonl."
        )
    if not targets or len({target.name for target in targets}) < len(targets):
        raise InputError("Name one or more targets with --model or --targets, each under a `name:` of its own.")


def _freeze_requests(requests: CorpusSettings, folder: Path) -> Corpus:
    corpus = freeze_corpus(requests, folder)
    if corpus.settings.columns.prompt is None:
        raise InputError(
            f"{requests.path} has no column of requests. Name it with --column: {', '.join(corpus.header.paths)}."
        )
    return corpus


def _ask(questions: Sequence[TargetQuestion], corpus: Corpus, session: Session) -> list[Answers]:
    every_row = np.ones(len(corpus), bool)
    jobs = [Job(question, corpus.rows, every_row, corpus.content_hash) for question in questions]
    return session.run([partial(session.ask, job) for job in jobs])


def _records(
    questions: Sequence[TargetQuestion], answers: Sequence[Answers], corpus: Corpus, store: Store
) -> Iterator[Record]:
    for question, answered in zip(questions, answers, strict=True):
        yield from _records_of_target(question, answered, corpus, store)


def _records_of_target(question: TargetQuestion, answers: Answers, corpus: Corpus, store: Store) -> Iterator[Record]:
    """A request without an answer keeps its row, with a null response, so that no rate silently leaves it out."""
    target, columns = question.endpoint.judge, corpus.settings.columns
    # A label in the file of requests was of another response.
    dropped = {*(columns.id or ()), *(columns.human or ()), columns.prompt, columns.response}
    sent = json.loads(min(answers.usage.sent, default="{}"))
    for position, row in corpus.rows():
        kept = {column: value for column, value in row.record.items() if column not in dropped}
        turns = TargetPrompt().messages([row])
        if row.images:  # they go into the text as data URLs, so that the new file may lie in any folder
            kept.pop(columns.image or "", None)
            turns = [Turn(role=turn["role"], content=with_data_urls(turn["content"], row.images)) for turn in turns]
        reply_ids = answers.reply_ids[:, position].tolist()
        replies = store.texts(reply_ids)
        for sample, reply_id in enumerate(reply_ids):
            responded, problem = answers.labels.spell(answers.labels.codes[sample, position])
            yield kept | {
                "id": f"{target}/{row.id}/{sample + 1}",
                "request_id": row.id,
                "target": target,
                "sample": sample + 1,
                "prompt": turns if row.history else turns[-1]["content"],
                "response": replies[reply_id] if responded else None,
                "problem": problem,
                TARGET_MODEL: question.model,
                TARGET_TEMPERATURE: sent.get("temperature"),
                REQUEST_SOURCE: corpus.settings.source or corpus.source_name,
            }


def _check_nothing_would_be_lost(out: Path, new_records: Iterable[Record]) -> None:
    """Refuse to replace a file, unless an unfinished `collect` of the same requests wrote it and nobody edited it."""
    kept_whole = set()
    for record in new_records:
        kept_whole |= {digest(record), digest(_without_reply(record))}
    with reading(out, None):
        for number, record in json_lines(out, None):
            unanswered = record.get("response") is None
            if digest(_without_reply(record) if unanswered else record) not in kept_whole:
                raise InputError(
                    f"{out} exists, and its line {number} is not one that this command would write, so the file is "
                    "left as it is. Name another with --out. Replies that are stored cost nothing again."
                )


def _without_reply(record: Record) -> Record:
    return {column: value for column, value in record.items() if column not in FILLED_IN_BY_A_REPLY}


def _write(out: Path, records: Iterable[Record]) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    unfinished = out.with_name(f".{out.name}.unfinished")
    with unfinished.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    unfinished.replace(out)
