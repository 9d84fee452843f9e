"""Opening the record of human labels, whichever format they were stored in. Stored files are left as they are.

A line of format 2 is upgraded as it is read. A folder of format 1 is copied into the record. Such a folder names
neither its rows' texts nor its rubric, so those are looked up in the project's corpora and run directories.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.core.bundled import built_in
from pipeline.core.phrases import plural
from pipeline.core.rubric import Rubric
from pipeline.core.rubric_files import load_rubric
from pipeline.core.settings import Origin, validate
from pipeline.core.spelling import fold
from pipeline.core.yaml_files import read_yaml
from pipeline.corpus.corpus import Corpus
from pipeline.corpus.freezing import freeze_corpus
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import PipelineError
from pipeline.labelling.entries import RECORD_FORMAT, Migration, Question
from pipeline.labelling.format_one import OldFolder, old_folders
from pipeline.labelling.frames import pack_frame
from pipeline.labelling.record import FOLDER, Record
from pipeline.labelling.row_keys import short_key
from pipeline.rundir.layout import CONFIG, MANIFEST, RUBRIC
from pipeline.rundir.manifest_file import read_manifest
from pipeline.rundir.origin import RUNS
from pipeline.rundir.staging import scratch_folder

UNNAMED = "rubric"  # what a user's own rubric is called in a run directory of format 1


def open_record(
    places: Sequence[Path], writable: bool, corpora: Collection[Corpus], rubrics: Sequence[Rubric]
) -> tuple[Record, list[str]]:
    """Return the record in today's format, and notices of what could not be read. Only a `writable` one is added to."""
    record = Record(places, writable, upgrade=_from_format_two)
    return record, [*record.notices(), *_copy_format_one(record, corpora, rubrics)]


def _from_format_two(line: bytes) -> bytes:
    """Format 2 differs only in its draws, which listed the whole key of every row under the row's stratum."""
    try:
        entry = json.loads(line)
        if entry["format"] != 2:
            return line
        if entry["entry"] == "draw":
            strata = entry.pop("strata")
            frame = {short_key(key): code for code, stratum in enumerate(strata) for key in stratum["rows"].split()}
            entry |= {"expected": [one["expected"] for one in strata], "frame": pack_frame(frame, {}).model_dump()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return line  # the record says how it is damaged
    return json.dumps(entry | {"format": RECORD_FORMAT}).encode()


def _copy_format_one(record: Record, corpora: Collection[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
    """Copy what can be, and return a notice for each folder with labels that cannot."""
    notices = []
    for folder in (folder for place in record.places for folder in old_folders(place)):
        if (obstacle := _migrate(folder, record, corpora, rubrics)) and folder.label_count:
            notices.append(
                f"Kept, but not used: {plural(folder.label_count, 'label')} of '{folder.corpus_name}' in "
                f"{FOLDER}/{folder.path.name}, because {obstacle}."
            )
    return notices


def _migrate(folder: OldFolder, record: Record, corpora: Collection[Corpus], rubrics: Sequence[Rubric]) -> str | None:
    """Return what stands in the way, if anything does."""
    fitting = [rubric for rubric in rubrics if folder.has_strict_classes_of(rubric)]
    earlier = [migration for migration in record.all(Migration) if migration.folder == folder.path.name]
    if earlier:
        question = earlier[0].question
        rubric = _already_claimed_by(earlier, fitting)
        done = {(fold(migration.question.rubric), migration.contents) for migration in earlier}
        if rubric is None or (fold(rubric.name), folder.contents) in done:
            return None
    else:
        asked = _rubric_of_first_run(folder, record.places)
        rubric = _heir_of(asked, fitting)
        if rubric is None:
            named = f"'{asked.name}'" if asked and asked.name != UNNAMED else "with other classes"
            return f"they answer another rubric, {named}. A run under that rubric uses them"
        question = Question.of(asked or rubric)

    with scratch_folder() as scratch:
        corpus = next(filter(folder.was_drawn_from, _candidates(folder, record.places, corpora, scratch)), None)
        if corpus is None:
            return (
                "the corpus has changed since they were given, and no run directory has it as it was. Run once with "
                "the earlier file, and from then on they count on every row that is unchanged"
            )
        record.add(folder.entries(corpus, rubric, question.model_copy(update={"rubric": rubric.name})))
    return None


def _already_claimed_by(earlier: Sequence[Migration], rubrics: Sequence[Rubric]) -> Rubric | None:
    for question in (migration.question for migration in earlier):
        for rubric in rubrics:
            is_same_unnamed = (
                UNNAMED in (rubric.name, question.rubric) and Question.of(rubric).wording == question.wording
            )
            if fold(rubric.name) == fold(question.rubric) or is_same_unnamed:
                return rubric
    return None


def _heir_of(asked: Rubric | None, rubrics: Sequence[Rubric]) -> Rubric | None:
    """Find the rubric that is the one which was `asked`, or else could be it reworded."""
    if asked is None:
        return rubrics[0] if rubrics else None
    heirs = [rubric for rubric in rubrics if rubric.task == asked.task]
    if asked.name == UNNAMED:
        own = [rubric for rubric in rubrics if rubric.name not in built_in("rubrics") or rubric.extends]
        heirs += [rubric for rubric in own if set(asked.choices) <= set(rubric.choices)]
    else:
        heirs += [rubric for rubric in rubrics if asked.name in (rubric.name, rubric.extends)]
    return heirs[0] if heirs else None


def _rubric_of_first_run(folder: OldFolder, places: Sequence[Path]) -> Rubric | None:
    for run in _runs(places):
        if (run / FOLDER / folder.path.name).is_dir():
            with suppress(PipelineError):
                return load_rubric(RUBRIC, run)
    return None


def _candidates(
    folder: OldFolder, places: Sequence[Path], corpora: Collection[Corpus], scratch: Path
) -> Iterator[Corpus]:
    """Yield the corpora that the folder may have been drawn from: today's, then those that earlier runs froze."""
    for corpus in corpora:
        is_limited = len(corpus) < len(corpus.all_ids)
        yield freeze_corpus(corpus.settings, scratch) if is_limited else corpus
    for run in _runs(places):
        for name, facts in read_manifest(run).corpora.items():
            if facts.content_hash.startswith(folder.corpus_hash):
                with suppress(PipelineError, LookupError):  # its files may have been tidied away
                    keys = {corpus["name"]: corpus for corpus in read_yaml(run / CONFIG)["corpora"]}[name]
                    settings = validate(CorpusSettings, keys, run / CONFIG, Origin(run, written_by_a_run=True))
                    yield freeze_corpus(settings, scratch)


def _runs(places: Sequence[Path]) -> list[Path]:
    """List the run directories in the usual spots, oldest first."""
    created = {}
    for place in places:
        for path in (place / MANIFEST, *place.glob(f"*/{MANIFEST}"), *place.glob(f"{RUNS}/*/{MANIFEST}")):
            with suppress(PipelineError):
                created[path.parent] = read_manifest(path.parent).created
    return sorted(created, key=lambda run: (created[run], run))
