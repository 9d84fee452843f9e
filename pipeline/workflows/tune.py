"""`tune`: try the judges, and judges made from them, on one half of the labelled rows. The other half stays a test."""

from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store, open_store
from pipeline.core.hashing import digest, file_stem
from pipeline.core.labels import Reason
from pipeline.errors import InputError, PipelineError, disk_errors, require_known
from pipeline.human.record import TuningSplit
from pipeline.judges.base import Task
from pipeline.judges.lessons import Lessons, tuning_half
from pipeline.judges.panel import carry_out
from pipeline.judges.search import Search, best_of, cheapest_of
from pipeline.judges.variants import ConfigLines, entrants
from pipeline.results import Tuning
from pipeline.rundir.staging import scratch_folder
from pipeline.steps.assigning import assign_task, lessons_of
from pipeline.steps.inputs import Inputs, RubricInputs, prepare_inputs
from pipeline.steps.judging import CallOptions, keys_of_project, open_session, why_unfinished
from pipeline.steps.project import Project
from pipeline.steps.tuning import Findings, read_last_tries, write_last_tries


def tune(project: Project, rubric: str | None, corpus: str | None, examples: int, options: CallOptions) -> Tuning:
    # The halves are of all the labelled rows, whatever a trial run would be limited to.
    project = replace(project, config=project.config.model_copy(update={"limit": None}))
    with disk_errors(), scratch_folder() as folder, open_store(project.store) as store:
        inputs = prepare_inputs(project, folder)
        under = _choose_rubric(inputs, rubric)
        lessons = _split(inputs, under, _choose_corpus(under, corpus), store)

        session = open_session(inputs.config, store, options)
        with keys_of_project(project) as keys:
            judges = [judge.pinned(options.offline) for judge in inputs.config.judges]
            task = Task(
                lessons.corpus,
                under.rubric,
                own_labels=replace(lessons, tuning=None),  # here the tuning rows are what a judge is measured on
                lessons=lessons,
                peers=under.able_to_label(lessons.corpus, judges),
                wanted=lessons.rows,
                file_labels=under.human_labels[lessons.corpus.name].spellings,
            )
            assigned = assign_task(task, under, keys)
            field = entrants(assigned.assignments, examples)
            done = carry_out([entrant.assignment for entrant in field.values()], session)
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
        table = under.table(lessons.corpus.name, {name: one.labels for name, one in finished.items()})
        by_id = table.by_id()
        ratings = Ratings.of(table, under.rubric).take(np.flatnonzero(lessons.rows[by_id]))
        origins = {name: field[name].origin for name in finished if field[name].may_be_a_member}
        search = Search(ratings, inputs.config.screening, origins)
        candidates = search.candidates()

        last_tune = project.store.with_name(f"last-tune-{file_stem(f'{lessons.corpus.name}-{under.rubric.name}')}.json")
        findings = Findings(
            corpus=lessons.corpus,
            ratings=ratings,
            positions=by_id[lessons.rows[by_id]],
            transcripts={name: one.transcript for name, one in finished.items()},
            lines=ConfigLines(field, {judge.name: judge for judge in project.config.judges}, project.folder),
            last_tries=read_last_tries(last_tune),
        )
        write_last_tries(last_tune, {name: findings.as_last_try(one) for name, one in search.singles.items()})
        return Tuning(
            rubric=under.rubric.name,
            corpus=lessons.corpus.name,
            tuning_rows=ratings.n,
            test_rows=int(lessons.labels.labelled.sum()) - ratings.n,
            tried=len(candidates),
            judges=[findings.of(one) for one in sorted(search.singles.values(), key=lambda one: -one.merit)],
            best=findings.of(best_of(candidates)),
            cheapest=findings.of(cheapest_of(candidates)),
            unfinished=unfinished,
        )


def _split(inputs: Inputs, under: RubricInputs, corpus_name: str, store: Store) -> Lessons:
    """Return the tuning half. A new split is recorded before any of its rows is shown, and only if it can serve."""
    recorded = under.human_labels[corpus_name].tuning_salt
    salt = recorded or digest("tuning", inputs.config.seed)[:8]
    lessons = lessons_of(under, corpus_name, store)
    lessons = replace(lessons, tuning=tuning_half(lessons.corpus, salt), tuning_only=True)
    if reason := lessons.too_few():
        problem = f"`tune` looks at half of the labelled rows, and that half is too small: {reason}"
        raise InputError("\n".join([problem, *inputs.label_notices]))
    if recorded is None:
        inputs.record.add([TuningSplit(rubric=under.rubric.name, salt=salt)])
    return lessons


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
