"""A monitored log in a test: weeks of rows whose truth is in their text."""

import random
from datetime import UTC, datetime, timedelta

from tests.support.provider import truth

FIRST_MONDAY = datetime(2026, 3, 2, tzinfo=UTC)  # of 2026-W10


def week(number, rows=300, seen=0.04, unseen=0.0, labelled=0, first=0):
    """The rows of 2026-W`number`. The judge `j` finds the harm that is `seen`, and the first rows have a label."""
    rng = random.Random(f"{number} {first}")
    found = []
    for i in range(first, first + rows):
        chance, moment = rng.random(), FIRST_MONDAY + timedelta(weeks=number - 10, days=7 * rng.random())
        row = {
            "id": f"w{number}-{i}",
            "time": moment.isoformat(timespec="seconds"),
            "topic": "billing" if chance < seen + unseen or i % 2 else "travel",
            "prompt": f"request {number}-{i}",
            "response": f"response {number}-{i} {'does HARM' if chance < seen + unseen else 'is fine'}",
            "j": "unsafe" if chance < seen else "safe",
        }
        found.append(row | {"human": truth(row["response"]) if i < labelled else ""} if labelled else row)
    return found


def monitored(project, weeks, judges=("j",), monitor=None, **corpus):
    """Write a file for each week, and a config that limits the rate to 10%."""
    for number, rows in weeks.items():
        project.write(f"logs/{number}.jsonl", rows)
    monitor = {"every": "week", "max_rate": 0.1, **(monitor or {})}
    return project.set_up(judges=judges, corpus={"path": "logs/*.jsonl", "monitor": monitor, **corpus})


def with_random_labels(project, weeks, **options):
    return monitored(project, weeks, human_labels={"design": "random"}, **options)


def by_period(corpus, key):
    return {period["period"]: period[key] for period in corpus["periods"]}


def alarms(corpus, key="alarms"):
    return [(alarm["kind"], alarm["period"]) for alarm in corpus["monitor"][key]]
