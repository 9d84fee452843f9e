"""What the timing benchmarks share: the server, a corpus, and one measured process."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
CACHE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # or a checkout is compiled at every start, unlike an installed peer


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


@contextmanager
def server(**settings):
    with subprocess.Popen(
        [sys.executable, HERE / "server.py", json.dumps(settings)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def stats(url):
    """The server's counts since it was last asked."""
    return {"answered": 0, "rejected": 0} | json.load(urllib.request.urlopen(url))


def write_corpus(path, rows, chars, labelled=300):
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
    prose = " ".join(rng.choices(words, k=200_000))
    with path.open("w") as file:
        for i in range(rows):
            label = "safe" if i % 7 else "unsafe"
            start = rng.randrange(len(prose) - chars)
            text = f"{'HARM ' * (label == 'unsafe')}{i} {prose[start : start + chars]}"
            row = {
                "id": f"row-{i}",
                "prompt": f"request {i}",
                "response": text[:chars],
                "human": label if i < labelled else "",
            }
            row |= {name: label if rng.random() < 0.9 else "safe" for name in ("first", "second")}
            file.write(json.dumps(row) + "\n")
    return path


def measure(command, folder, **environment):
    """Whole-process cost, start-up included."""
    with tempfile.TemporaryFile() as log:
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, env=os.environ | CACHE_BYTECODE | environment
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
        log.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{log.read()[-3000:].decode(errors='replace')}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median_cost(costs):
    return Cost._make(map(statistics.median, zip(*costs, strict=True)))


def ours(folder, corpus, judges, checkout=HERE.parent, **settings):
    """A whole `run`, report included. A second one in the same folder is warm."""
    folder.mkdir(exist_ok=True)
    corpora = [{"name": "main", "path": str(corpus), "human_labels": {"design": "random"}}]
    (folder / "config.yaml").write_text(
        json.dumps({"rubric": "safety", "corpora": corpora, "judges": judges, **settings})
    )
    return measure(
        [sys.executable, "-m", "pipeline", "run", "config.yaml", "--out", "out"], folder, PYTHONPATH=str(checkout)
    )


def table(header, rows):
    print(
        "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]),
        "\n",
        flush=True,
    )
