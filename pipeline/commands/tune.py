"""`tune`: try the judges, and judges made from them, on one half of the labelled rows. The other half stays a test."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store, open_store
from pipeline.core.hashing import digest, file_stem
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, Silent
from pipeline.errors import InputError, PipelineError, disk_errors
from pipeline.human.record import TuningSplit
from pipeline.judges.base import JudgeTask
from pipeline.judges.scheduler import run_judges
from pipeline.judges.training import TrainingLabels, tuning_half
from pipeline.results import Tuning
from pipeline.runner.directory import scratch_folder
from pipeline.runner.judging import CallOptions, assign_task, open_session, training_labels_of, why_unfinished
from pipeline.runner.project import ConfigLike, PathLike, Project, open_project
from pipeline.runner.tasks import Inputs, Task, prepare_inputs, rubrics_of, select_tasks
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
    project = project.with_config(limit=None)
    with disk_errors(), scratch_folder() as folder, open_store(project.store) as store:
        inputs = prepare_inputs(project, folder)
        task = _choose_task(inputs.tasks, rubric, corpus)
        training = _split(inputs, task, store)

        session = open_session(inputs.config, store, options)
        with project.api_keys() as keys:
            judges = [judge.pinned(options.offline) for judge in inputs.config.judges]
            judge_task = JudgeTask(
                training.corpus,
                task.rubric,
                own_labels=replace(training, tuning=None),  # here the tuning rows are what a judge is measured on
                training=training,
                peers=task.capable_judges(judges),
                wanted=training.rows,
                file_labels=task.human.spellings,
            )
            assigned = assign_task(task, judge_task, keys)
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
        table = replace(task, judgements=finished).table
        by_id = table.by_id()
        ratings = Ratings.of(table, task.rubric).take(np.flatnonzero(training.rows[by_id]))
        origins = {name: field[name].origin for name in finished if field[name].may_be_a_member}
        search = Search(ratings, inputs.config.screening, origins)
        candidates = search.candidates()

        last_tune = project.store.with_name(f"last-tune-{file_stem(f'{training.corpus.name}-{task.rubric.name}')}.json")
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
            rubric=task.rubric.name,
            corpus=training.corpus.name,
            tuning_rows=ratings.n,
            test_rows=int(training.labels.labelled.sum()) - ratings.n,
            tried=len(candidates),
            judges=[findings.of(one) for one in sorted(search.singles.values(), key=lambda one: -one.merit)],
            best=findings.of(best_of(candidates)),
            cheapest=findings.of(cheapest_of(candidates)),
            unfinished=unfinished,
        )


def _split(inputs: Inputs, task: Task, store: Store) -> TrainingLabels:
    """Return the tuning half. A new split is recorded before any of its rows is shown, and only if it can serve."""
    recorded = task.human.tuning_salt
    salt = recorded or digest("tuning", inputs.config.seed)[:8]
    training = training_labels_of(task, store)
    training = replace(training, tuning=tuning_half(training.corpus, salt), tuning_only=True)
    if reason := training.too_few():
        problem = f"`tune` looks at half of the labelled rows, and that half is too small: {reason}"
        raise InputError("\n".join([problem, *inputs.label_notices]))
    if recorded is None:
        inputs.record.add([TuningSplit(rubric=task.rubric.name, salt=salt)])
    return training


def _choose_task(tasks: Sequence[Task], rubric: str | None, corpus: str | None) -> Task:
    """By default, the corpus is the one with the most human labels."""
    names = [one.name for one in rubrics_of(tasks)]
    if rubric is None and len(names) > 1:
        raise InputError(f"Say which rubric to tune with --rubric. Choose from: {', '.join(names)}.")
    chosen = select_tasks(tasks, rubric=rubric, corpus=corpus)
    return max(chosen, key=lambda task: task.human.reference.labels.labelled.sum())
