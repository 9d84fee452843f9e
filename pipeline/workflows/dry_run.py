"""`run --dry-run`: check the input and price the missing calls. It writes nothing, and calls only to probe."""

from dataclasses import dataclass

from pipeline.calls.session import Probe, Quote, Session
from pipeline.calls.store import open_store
from pipeline.judges.scheduler import first_prompt, probe_each, run_judges
from pipeline.rundir.staging import scratch_folder
from pipeline.steps.assigning import assign
from pipeline.steps.inputs import prepare_inputs
from pipeline.steps.judging import CallOptions, keys_of_project, live_session
from pipeline.steps.project import Project


@dataclass
class DryRun:
    prompt: str | None  # the first that a judge would get
    quotes: list[Quote]
    screen_first: bool  # if so, the quotes are the most that it could take
    notices: list[str]
    probes: list[Probe]
    calls: int = 0  # that the probes made
    spent_usd: float | None = 0.0


def dry_run(project: Project, options: CallOptions, probe: bool) -> DryRun:
    with (
        scratch_folder() as folder,
        open_store(project.store, may_write=False) as store,
        keys_of_project(project) as keys,
    ):
        inputs = prepare_inputs(project, folder, may_write=False)
        judges = [judge.pinned(offline=not probe) for judge in inputs.config.judges]
        assignments, notices = assign(inputs, judges, keys, store, options.refresh, is_dry_run=True)
        session = Session(store, options.retry)
        for judgement in run_judges(assignments, session).values():
            notices += judgement.notices
        live = live_session(inputs.config, store, options)
        probes = probe_each(assignments, live) if probe else []
        return DryRun(
            prompt=first_prompt(assignments),
            quotes=list(session.quotes.values()),
            screen_first=inputs.config.screen_first,
            notices=[*inputs.notices, *notices],
            probes=probes,
            calls=live.calls,
            spent_usd=live.spent,
        )
