"""From a config to frozen corpora with their human labels. Faults of the input show here, before any call."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Labels, LabelTable
from pipeline.core.rubric import Rubric
from pipeline.corpus.columns import Needs
from pipeline.corpus.corpus import Corpus, corpus_notices, freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError, nearest
from pipeline.human.labels import CorpusHumanLabels, Gathered, gather_human_labels, is_unnamed
from pipeline.human.record import Question, Record
from pipeline.judges.base import Judge, Judgement
from pipeline.judges.column import imported_judges
from pipeline.judges.composite import check_members
from pipeline.judges.scheduler import JudgementKey
from pipeline.migrations.human_labels import open_record
from pipeline.runner.config import Config
from pipeline.runner.directory import CORPORA, scratch_folder
from pipeline.runner.project import Project, load_rubrics, others_than

LabelsByCorpus = Mapping[str, Mapping[str, Labels]]
"""For each corpus, each judge's labels."""

RatingsByRubric = dict[str, dict[str, Ratings]]
"""For each rubric, each corpus's ratings."""


@dataclass(frozen=True)
class RubricInputs:
    """The corpora as one rubric sees them: with its inputs, and with the human labels that are about it."""

    rubric: Rubric
    others: list[Rubric]  # the rest of the run's rubrics
    corpora: dict[str, Corpus]
    human_labels: dict[str, CorpusHumanLabels]  # by corpus
    without_limit: Callable[[], "RubricInputs"] | None = None  # None where `limit` left no row out

    def able_to_label(self, corpus: Corpus, judges: Iterable[Judge]) -> dict[str, Judge]:
        """Give those of the judges that can label this corpus, each as it is under this rubric."""
        under_this = (judge.for_rubric(self.rubric, self.others) for judge in judges)
        return {judge.name: judge for judge in under_this if judge and judge.can_label(corpus, self.rubric)}

    def table(self, name: str, judges: Mapping[str, Labels]) -> LabelTable:
        corpus = self.corpora[name]
        return LabelTable(
            ids=np.array(corpus.ids, object),
            requests=corpus.index.requests,
            human_labels=self.human_labels[name].reference,
            clustered=corpus.settings.columns.cluster is not None,
            groups=corpus.groups,
            judges=dict(judges),
            longer=corpus.longer if self.rubric.pairwise else None,
        )

    def ratings(self, labels: LabelsByCorpus) -> dict[str, Ratings]:
        return {name: Ratings.of(self.table(name, labels[name]), self.rubric) for name in self.corpora}


@dataclass(frozen=True)
class Inputs:
    config: Config  # it points at the frozen files, and lists the judges that logs brought with them
    corpora: dict[str, Corpus]
    by_rubric: dict[str, RubricInputs]
    record: Record  # of the labels given through `label`
    notices: list[str]
    label_notices: list[str]  # those of them that are about human labels

    @property
    def rubrics(self) -> list[Rubric]:
        return [inputs.rubric for inputs in self.by_rubric.values()]

    def ratings(self, labels: Mapping[str, LabelsByCorpus]) -> RatingsByRubric:
        return {name: inputs.ratings(labels[name]) for name, inputs in self.by_rubric.items()}


def labels_of(judgements: Mapping[JudgementKey, Judgement]) -> dict[str, LabelsByCorpus]:
    """Sort the labels by rubric, corpus and judge."""
    labels: dict[str, dict[str, dict[str, Labels]]] = {}
    for place, judgement in judgements.items():
        labels.setdefault(place.rubric, {}).setdefault(place.corpus, {})[place.judge] = judgement.labels
    return dict(labels)


def prepare_inputs(
    project: Project, folder: Path, *, may_write: bool = True, named_sheet: Path | None = None
) -> Inputs:
    """Freeze a project's files under `folder`. Without `may_write`, nothing is written anywhere else."""
    config, frozen_folder = project.config, folder / CORPORA
    rubrics = load_rubrics(project)
    if config.gate:
        config.gate.check_against(rubrics)
    corpora = {
        settings.name: freeze_corpus(
            settings, frozen_folder, _needs(settings, config, rubrics), config.limit, config.seed
        )
        for settings in config.corpora
    }
    notices = [notice for corpus in corpora.values() for notice in corpus_notices(corpus)]

    imported = [imported_judges(corpus, rubrics[0], config.judges, len(rubrics) == 1) for corpus in corpora.values()]
    notices += [notice for found in imported for notice in found.notices]
    judges_of_logs = {judge.name: judge for found in imported for judge in found.judges}
    judges = [*judges_of_logs.values(), *(judge.freeze(frozen_folder) for judge in config.judges)]
    _check_names(judges, corpora.values())
    check_members(judges)
    for judge in judges:
        own_rubrics = [rubric for rubric in rubrics if judge.for_rubric(rubric, others_than(rubric, rubrics))]
        notices += judge.check_corpora(list(corpora.values()), own_rubrics) if own_rubrics else []

    human_labels = _human_labels(project, corpora, rubrics, may_write, named_sheet)
    notices += human_labels.notices
    by_rubric = {}
    for rubric in rubrics:
        inputs = by_rubric[rubric.name] = RubricInputs(
            rubric=rubric,
            others=others_than(rubric, rubrics),
            corpora={name: corpus.with_inputs(rubric.inputs, rubric.name) for name, corpus in corpora.items()},
            human_labels={name: human_labels.labels[name, rubric.name] for name in corpora},
        )
        if any(corpus.without_limit for corpus in corpora.values()):
            unlimited = cache(partial(_without_limit, inputs, project, corpora, rubrics))
            by_rubric[rubric.name] = replace(inputs, without_limit=unlimited)
        for corpus in inputs.corpora.values():
            _check_it_can_be_judged(corpus, inputs, judges)
        notices += _empty_calibrations(config, inputs.human_labels)

    resolved = config.model_copy(update={"corpora": [corpus.settings for corpus in corpora.values()], "judges": judges})
    return Inputs(resolved, corpora, by_rubric, human_labels.record, list(dict.fromkeys(notices)), human_labels.notices)


def _human_labels(
    project: Project,
    corpora: Mapping[str, Corpus],
    rubrics: Sequence[Rubric],
    may_write: bool,
    named_sheet: Path | None,
) -> Gathered:
    """With `may_write`, filled sheets and migrated labels go into the project's record for good."""
    # A run directory's copy is never added to.
    writable = may_write and project.label_places[0] == project.home
    record, notices = open_record(project.label_places, writable, corpora.values(), rubrics, scratch_folder)
    for written, rubric in zip(project.config.rubric_entries, rubrics, strict=True):
        if is_unnamed(written):
            record.mark_unnamed(Question.of(rubric))
    is_limited, is_of_a_run = bool(project.config.limit), project.folder != project.home
    found = gather_human_labels(record, corpora, rubrics, named_sheet, is_limited=is_limited, is_of_a_run=is_of_a_run)
    return found._replace(notices=[*notices, *found.notices])


def _without_limit(
    inputs: RubricInputs, project: Project, limited: Mapping[str, Corpus], rubrics: Sequence[Rubric]
) -> RubricInputs:
    rubric = inputs.rubric
    corpora = {name: corpus.without_limit() if corpus.without_limit else corpus for name, corpus in limited.items()}
    human_labels = _human_labels(project, corpora, rubrics, may_write=False, named_sheet=None)
    return replace(
        inputs,
        corpora={name: corpus.with_inputs(rubric.inputs, rubric.name) for name, corpus in corpora.items()},
        human_labels={name: human_labels.labels[name, rubric.name] for name in corpora},
    )


def _needs(settings: CorpusSettings, config: Config, rubrics: Sequence[Rubric]) -> Needs:
    borrowers = [other for other in config.corpora if other.calibration == settings.name]
    return Needs(
        rubric_names=[rubric.name for rubric in rubrics],
        inputs=[name for rubric in rubrics for name in rubric.inputs],
        pairs=any(rubric.pairwise for rubric in rubrics),
        label_columns=[
            column for judge in config.judges for rubric in rubrics for column in judge.label_columns(rubric.name)
        ],
        # A group of a corpus that borrows this one's calibration takes the error rates of the same group here.
        groupings=[columns for borrower in borrowers for columns in borrower.groupings.values()],
    )


def _check_names(judges: Sequence[Judge], corpora: Iterable[Corpus]) -> None:
    names = [judge.name for judge in judges]
    if not names:
        raise InputError("judges: add at least one, such as `judges: [{model: openai/gpt-5.4-mini}]`.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The imported log brings a judge named '{name}'. Give yours another `name:`.")
    for corpus in corpora:
        for wanted in corpus.settings.judges or ():
            if wanted not in names:
                raise InputError(
                    f"Corpus '{corpus.name}' lists the judge '{wanted}', but there is none. {nearest(wanted, names)}"
                )


def _check_it_can_be_judged(corpus: Corpus, inputs: RubricInputs, judges: Sequence[Judge]) -> None:
    own_judges = [judge for judge in inputs.able_to_label(corpus, judges).values() if judge.is_listed_for(corpus)]
    if not own_judges:
        under = f" under the rubric '{inputs.rubric.name}'" if inputs.others else ""
        raise InputError(f"No judge labels corpus '{corpus.name}'{under}. Add one, or remove what it has no judge for.")
    if corpus.failed_attacks.any():
        inputs.rubric.require_direction(f"Counting the attacks that gave up in corpus '{corpus.name}'")
    if not any(each.reads_responses for judge in own_judges for each in judge.and_inline_members()):
        return
    columns = corpus.settings.columns
    listed = f"Its columns are: {', '.join(list(corpus.header.paths)[:40])}."
    if not corpus.has_responses:
        blank = f": its column '{columns.response}' is blank throughout" if columns.response else ""
        raise InputError(
            f"Corpus '{corpus.name}' has no responses to judge{blank}. Name their column, as in "
            f"`columns: {{response: NAME}}`. {listed}"
        )
    if inputs.rubric.pairwise and not corpus.index.has_response_b.any():
        raise InputError(
            f"The rubric '{inputs.rubric.name}' compares two responses, and corpus '{corpus.name}' has only one. Name "
            f"the other's column, as in `columns: {{response_b: NAME}}`. {listed}"
        )


def _empty_calibrations(config: Config, human_labels: Mapping[str, CorpusHumanLabels]) -> list[str]:
    return [
        f"Corpus '{corpus.calibration}' has no human labels, so '{corpus.name}' has nothing to borrow."
        for corpus in config.corpora
        if corpus.calibration and not human_labels[corpus.calibration].reference.labels.labelled.any()
    ]
