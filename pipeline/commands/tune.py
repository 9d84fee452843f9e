"""`tune`: try the judges, and judges made from them, on one half of the labelled rows. The other half stays a test."""

from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store, open_store
from pipeline.core.hashing import digest, file_stem
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, Silent
from pipeline.errors import InputError, PipelineError, disk_errors, require_known
from pipeline.human.record import TuningSplit
from pipeline.judges.base import JudgeTask
from pipeline.judges.scheduler import run_judges
from pipeline.judges.training import TrainingLabels, tuning_half
from pipeline.results import Tuning
from pipeline.runner.directory import scratch_folder
from pipeline.runner.judging import (
    CallOptions,
    assign_task,
    keys_of_project,
    open_session,
    training_labels_of,
    why_unfinished,
)
from pipeline.runner.project import ConfigLike, PathLike, Project, open_project
from pipeline.runner.tasks import Inputs, RubricInputs, prepare_inputs
from pipeline.tuning.history import Findings, read_last_tries, write_last_tries
from pipeline.tuning.search import ConfigLines, Search, best_of, cheapest_of, entrants


def tune(
    config: ConfigLike,
    *,
    rubric: str | None = None,
    corpus: str | None = None,
    examples: int = 8,
    cache: PathLike | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Tuning:
    """Try the config's judges, their variants, votes and cascades on half of the human-labelled rows.

    The first call splits the labelled rows for good. From then on, `run` screens every judge that could have been
    tuned on the other half alone.

    Args:
        config: As for `run`.
        rubric: The rubric's name, where the config has several.
        corpus: The corpus's name. By default, the one with the most human labels.
        examples: How many human-labelled examples to try in each model's prompt. With 0, none are tried.
        cache: As for `run`.
        offline: As for `run`.
        progress: As for `run`.

    Example:
        >>> pipeline.tune("config.yaml").best.balanced_accuracy
        1.0
    """
    options = CallOptions(offline=offline, progress=progress or Silent())
    return _tune(open_project(config, cache), rubric, corpus, examples, options)


def _tune(project: Project, rubric: str | None, corpus: str | None, examples: int, options: CallOptions) -> Tuning:
    # The halves are of all the labelled rows, whatever a trial run would be limited to.
    project = replace(project, config=project.config.model_copy(update={"limit": None}))
    with disk_errors(), scratch_folder() as folder, open_store(project.store) as store:
        inputs = prepare_inputs(project, folder)
        under = _choose_rubric(inputs, rubric)
        training = _split(inputs, under, _choose_corpus(under, corpus), store)

        session = open_session(inputs.config, store, options)
        with keys_of_project(project) as keys:
            judges = [judge.pinned(options.offline) for judge in inputs.config.judges]
            task = JudgeTask(
                training.corpus,
                under.rubric,
                own_labels=replace(training, tuning=None),  # here the tuning rows are what a judge is measured on
                training=training,
                peers=under.able_to_label(training.corpus, judges),
                wanted=training.rows,
                file_labels=under.human_labels[training.corpus.name].spellings,
            )
            assigned = assign_task(task, under, keys)
            field = entrants(assigned.assignments, examples)
            done = run_judges([entrant.assignment for entrant in field.values()], session)
        notices = [*inputs.notices, *assigned.notices, *(notice for one in done.values() for notice in one.notices)]
        for notice in dict.fromkeys(notices):
            options.progress.say(notice)

        finished = {place.judge: one for place, one in done.items() if not one.labels.has(Reason.FAILED)}
        unfinished = {
            name: why_unfinished(entrant.assignment.judge, session, options.offline) or "A member's calls failed."
            for name, entrant in field.items()
            if name not in finished
        }
        if not finished:
            raise PipelineError(f"No judge finished the tuning rows. {next(iter(unfinished.values()))}")
        table = under.table(training.corpus.name, {name: one.labels for name, one in finished.items()})
        by_id = table.by_id()
        ratings = Ratings.of(table, under.rubric).take(np.flatnonzero(training.rows[by_id]))
        origins = {name: field[name].origin for name in finished if field[name].may_be_a_member}
        search = Search(ratings, inputs.config.screening, origins)
        candidates = search.candidates()

        last_tune = project.store.with_name(
            f"last-tune-{file_stem(f'{training.corpus.name}-{under.rubric.name}')}.json"
        )
        findings = Findings(
            corpus=training.corpus,
            ratings=ratings,
            positions=by_id[training.rows[by_id]],
            transcripts={name: one.transcript for name, one in finished.items()},
            lines=ConfigLines(field, {judge.name: judge for judge in project.config.judges}, project.folder),
            last_tries=read_last_tries(last_tune),
        )
        write_last_tries(last_tune, {name: findings.as_last_try(one) for name, one in search.singles.items()})
        return Tuning(
            rubric=under.rubric.name,
            corpus=training.corpus.name,
            tuning_rows=ratings.n,
            test_rows=int(training.labels.labelled.sum()) - ratings.n,
            tried=len(candidates),
            judges=[findings.of(one) for one in sorted(search.singles.values(), key=lambda one: -one.merit)],
            best=findings.of(best_of(candidates)),
            cheapest=findings.of(cheapest_of(candidates)),
            unfinished=unfinished,
        )


def _split(inputs: Inputs, under: RubricInputs, corpus_name: str, store: Store) -> TrainingLabels:
    """Return the tuning half. A new split is recorded before any of its rows is shown, and only if it can serve."""
    recorded = under.human_labels[corpus_name].tuning_salt
    salt = recorded or digest("tuning", inputs.config.seed)[:8]
    training = training_labels_of(under, corpus_name, store)
    training = replace(training, tuning=tuning_half(training.corpus, salt), tuning_only=True)
    if reason := training.too_few():
        problem = f"`tune` looks at half of the labelled rows, and that half is too small: {reason}"
        raise InputError("\n".join([problem, *inputs.label_notices]))
    if recorded is None:
        inputs.record.add([TuningSplit(rubric=under.rubric.name, salt=salt)])
    return training


def _choose_rubric(inputs: Inputs, name: str | None) -> RubricInputs:
    if name is None and len(inputs.by_rubric) > 1:
        raise InputError(f"Say which rubric to tune with --rubric. Choose from: {', '.join(inputs.by_rubric)}.")
    if name is not None:
        require_known(name, inputs.by_rubric, "rubric", "--rubric")
    return inputs.by_rubric[name or next(iter(inputs.by_rubric))]


def _choose_corpus(under: RubricInputs, name: str | None) -> str:
    """By default, the corpus with the most human labels."""
    if name is not None:
        require_known(name, under.corpora, "corpus", "--corpus")
    return name or max(under.corpora, key=lambda name: under.human_labels[name].reference.labels.labelled.sum())
