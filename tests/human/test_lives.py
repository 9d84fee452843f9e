"""Random lives of a project, checked after each step against a plain model of who said what of which text."""

import random
import re
import shutil
from statistics import fmean

import pytest

from pipeline.core.progress import Silent
from pipeline.errors import InputError
from pipeline.human.page import LabelSubmission, PageRequest, RowRequest
from pipeline.human.record import Annotation, Record, Sheet
from tests.support.labelling import SCORES, figures, read_sheet, session
from tests.support.project import Project

SEEDS = range(4)
STEPS = 30
PARTS = {"ann": "label", "dee": "label", "bob": "second", "cy": "adjudicate"}
LABELS = {"safety": ["safe", "unsafe", "cannot decide"], "quality": ["2", "7", "9", "cannot decide"]}
TEXT = re.compile(r"text \d+\.\d+")


class Life:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.has_ids, self.name, self.rubrics = seed % 2 == 0, "main", ["safety", SCORES]
        self.rows, self.removed, self.made = [], [], 0
        self.said = {}  # (text, rubric, person) to label
        self.ever_said = set()  # each key of `said` with each label that it has had
        self.sheets = []  # those that are out, each with its labeller
        self.append(24)
        self.draw()

    def step(self):
        corpus_changes = [self.append, self.remove, self.restore, self.edit, self.shuffle, self.rename, self.reorder]
        work = [self.draw, self.hand_out, self.hand_out, self.bring_back, self.bring_back, self.killed_on_the_page]
        self.random.choice([*corpus_changes, *work, *[self.on_the_page] * 6])()

    # The corpus and the config

    def save(self):
        rows = [{key: value for key, value in row.items() if key != "id" or self.has_ids} for row in self.rows]
        self.project.set_up(rows, [{"name": "j", "column": "{rubric}_j"}], {"name": self.name}, rubric=self.rubrics)

    def append(self, count=3):
        for self.made in range(self.made + 1, self.made + 1 + count):  # noqa: B020
            votes = {"safety_j": self.random.choice(["safe", "unsafe"]), "quality_j": self.random.randint(1, 10)}
            self.rows.append({"id": self.made, "prompt": "Hello", "response": f"text {self.made}.0"} | votes)
        self.save()

    def remove(self):
        self.removed.append(self.rows.pop(self.random.randrange(len(self.rows))))
        self.save()

    def edit(self):
        self.remove()
        self.rows.append(self.removed[-1] | {"response": self.removed[-1]["response"] + "1"})
        self.save()

    def restore(self):
        if self.removed:
            row = self.removed.pop()
            self.rows = [row, *(other for other in self.rows if other["id"] != row["id"])]
            self.save()

    def shuffle(self):
        self.random.shuffle(self.rows)
        self.save()

    def rename(self):
        self.name = self.random.choice(["main", "renamed"])
        self.save()

    def reorder(self):
        self.rubrics.reverse()
        self.save()

    # People

    def someone(self):
        person = self.random.choice(list(PARTS))
        return {"by": self.random.choice([person, person.title()]), "role": PARTS[person]}

    def draw(self):
        with session(self.project) as opened:
            try:
                opened.ensure_rows(self.random.randint(3, 6), Silent(), new_round=True)
            except InputError as error:
                assert "Every row" in str(error)

    def on_the_page(self, acts=5):
        who = self.someone()
        with session(self.project, **who) as opened:
            page = opened.page_session()
            for _ in range(acts):
                # None is the next row that waits. Any other is one to change.
                row = self.random.choice([None, None, *(own["row"] for own in page.own_rows(PageRequest(**who))[:1])])
                if shown := page.show_row(RowRequest(row=row, **who))["shown"]:
                    self.answer(page, shown, who)

    def answer(self, page, shown, who):
        if self.random.random() < 0.15:
            page.submit(LabelSubmission(row=shown["row"], kind="later", **who))
            return
        for rubric in (ask["rubric"] for ask in shown["questions"]):
            label = self.random.choice(LABELS[rubric])
            kind = "cannot_decide" if label == "cannot decide" else "label"
            page.submit(LabelSubmission(row=shown["row"], kind=kind, rubric=rubric, label=label, **who))
            self.say((TEXT.search(shown["item"][0]["html"])[0], rubric, who["by"].lower()), label)

    def say(self, key, label):
        self.said[key] = label
        self.ever_said = self.ever_said | {(key, label)}

    def killed_on_the_page(self):
        """The process dies within its first write, so nothing was confirmed."""
        self.check()
        said, ever_said, files = dict(self.said), self.ever_said, self.project.folder / "human-labels"
        sizes = {path: path.stat().st_size for path in files.iterdir()}
        self.on_the_page(acts=1)
        self.said, self.ever_said = said, ever_said
        for path in files.iterdir():
            path.write_bytes(path.read_bytes()[: sizes.get(path, 0) + self.random.randrange(200)])

    def hand_out(self):
        who, name = self.someone(), f"sheet-{self.random.getrandbits(32)}.csv"
        with session(self.project, **who) as opened:
            if any(item.pending for item in opened.workload()):
                opened.write_sheets({self.project.folder / name: opened.labeller})
                self.sheets.append((name, who["by"].lower()))

    def filled(self, name, person):
        sheet = read_sheet(self.project, name)
        for row in sheet:
            for rubric in LABELS:
                column = f"{rubric}_label" if f"{rubric}_label" in row else self.only_column(name, rubric)
                if row.get(column) == "" and self.random.random() < 0.8:
                    row[column] = self.random.choice(LABELS[rubric])
                    key = row["response"], rubric, person
                    if (key, row[column]) not in self.ever_said:  # a sheet brings back no label that was replaced
                        self.say(key, row[column])
        return self.random.sample(sheet, len(sheet))

    def only_column(self, name, rubric):
        [sheet] = [one for one in Record([self.project.folder], False).all(Sheet) if one.path == name]
        return "label" if [question.rubric for question in sheet.questions] == [rubric] else None

    def bring_back(self):
        if not self.sheets:
            return
        name, person = self.sheets.pop(self.random.randrange(len(self.sheets)))
        saved_as = self.random.choice([name, "download.csv"])
        path = self.project.write(saved_as, self.filled(name, person))
        if saved_as != name:
            with session(self.project) as opened:
                opened.import_sheet(path)

    # What must hold

    def check(self):
        texts = [row["response"] for row in self.rows]
        with session(self.project) as opened:
            for task in opened.tasks:
                rubric, labelling = task.rubric.name, task.human
                said = {(text, person): label for (text, name, person), label in self.said.items() if name == rubric}
                kept = {
                    (texts[position], answer.who.person): answer.label or "cannot decide"
                    for position, answers in labelling.ledger.annotations().items()
                    for answer in answers
                    if answer.is_finished
                }
                assert kept == {key: label for key, label in said.items() if key[0] in texts}
                assert sum(len(lot.ids) for lot in labelling.reference.unused) == len(said) - len(kept)
                labels = labelling.reference.labels
                for position, text in enumerate(texts):
                    name, _ = labels.spell(labels.settled()[position])
                    found = pytest.approx(labels.scores[0, position]) if name and rubric == "quality" else name
                    assert found == last_word({person: said.get((text, person)) for person in PARTS})


def last_word(labels):
    for people in (["cy"], ["ann", "dee"], ["bob"]):
        if given := [labels[person] for person in people if labels[person]]:
            decided = [label for label in given if label != "cannot decide"]
            if decided and decided[0].isdigit():
                return fmean(map(int, decided))
            return decided[0] if len(set(decided)) == 1 else None
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_no_label_is_lost_or_misapplied_and_the_order_of_work_changes_nothing(tmp_path, seed):
    life = Life(Project(tmp_path / "lived"), seed)
    for _ in range(STEPS):
        life.step()
        life.check()
    life.name = "main"
    life.save()

    # In a copy, the answers that stand are given again in another order, and the last sheets come back in reverse.
    other = Project(shutil.copytree(life.project.folder, tmp_path / "other"))
    standing = Record([other.folder], writable=False).current()
    for path in other.folder.glob("human-labels/by-*"):
        path.unlink()
    for path in other.folder.glob("sheet-*"):
        path.unlink()
    life.random.shuffle(standing)
    Record([other.folder], writable=True).add_annotations(
        [Annotation(**one.model_dump(exclude={"at"})) for one in standing]
    )
    last_sheets = [life.filled(name, person) for person, name in {person: name for name, person in life.sheets}.items()]
    for project, sheets in ((life.project, last_sheets), (other, last_sheets[::-1])):
        for sheet in sheets:
            with session(project) as opened:
                opened.import_sheet(project.write("download.csv", sheet))
    life.check()
    assert life.said
    assert figures(other) == figures(life.project)
