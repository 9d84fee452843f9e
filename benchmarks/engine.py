"""The judging engine beside its peers. docs/benchmarks.md has the command and the results."""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from benchmarks.harness import HERE, measure, ours, server, stats, table, write_corpus
from pipeline.core.row import Row
from pipeline.core.rubric import load_rubric
from pipeline.judges.prompts import Template

FEW, MANY, RESPONSE_CHARS = 3000, 10_000, 850  # which makes a prompt of 1.5 KB
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "TELEMETRY_ENABLED": "false",
    "CURATOR_DISABLE_RICH_DISPLAY": "1",
    "HF_HUB_OFFLINE": "1",
    # Curator would download a tokenizer that litellm carries.
    "TIKTOKEN_CACHE_DIR": str(Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"),
    "BENCH_API_KEY": "none",
}
numbers = count()


def fresh():
    (folder := work / f"{next(numbers)}").mkdir()
    return folder


def judge(url, name="judge", **more):
    return {"model": f"hosted_vllm/{name}", "api_base": url, **more}


def peer(name, n, url, folder):
    script = {
        "Curator": [options.curator, HERE / "peers/with_curator.py"],
        "Inspect": [options.inspect, HERE / "peers/with_inspect.py"],
    }.get(name, [sys.executable, HERE / "peers/bare.py", name.removeprefix("bare ")])
    caches = {"CURATOR_CACHE_DIR": str(folder), "INSPECT_CACHE_DIR": str(folder)}
    return measure([*script, work / f"{n}.json", url], folder, **QUIET, **caches)


def cpu_and_reruns():
    """Clients take turns, so that a machine's changing speed touches all alike. Each figure is a median."""
    rounds = {"bare aiohttp": 5, "ours, direct": 5}
    rounds |= {"Curator": 3 * bool(options.curator), "Inspect": 1 * bool(options.inspect)}
    seen = defaultdict(list)
    with server() as url:

        def client(name, n, folder):
            if not name.startswith("ours"):
                return peer(name, n, url, folder), stats(url)["answered"]
            return ours(folder, work / f"{n}.jsonl", [judge(url)]), stats(url)["answered"]

        for name in [name for turn in range(max(rounds.values())) for name in rounds if turn < rounds[name]]:
            many, calls = client(name, MANY, fresh())
            assert calls >= MANY
            seen[name, "many"].append(many.cpu)
            if name in ("bare aiohttp", "ours, direct", "Curator"):
                few, _ = client(name, FEW, folder := fresh())
                seen[name, "extra"].append(1000 * (many.cpu - few.cpu) / (MANY - FEW))
            if name in ("ours, direct", "Curator"):
                warm, calls = client(name, FEW, folder)
                assert calls <= 1  # Curator probes the server as it starts
                seen[name, "warm"].append(warm.wall)
            print(name, {what: round(own[-1], 2) for (who, what), own in seen.items() if who == name}, file=sys.stderr)

    def median(*key):
        return f"{statistics.median(seen[key]):.2f}" if seen[key] else ""

    table(
        ["Client", "Runs", "CPU s, 10,000 calls", "CPU ms per extra label", "Warm rerun of 3,000, s"],
        [[name, n, *(median(name, what) for what in ("many", "extra", "warm"))] for name, n in rounds.items() if n],
    )


def through_litellm():
    """The two run at the same time, since they differ by less than one run does from the next."""
    with server() as url, ThreadPoolExecutor() as pool:
        bare = pool.submit(peer, "bare litellm", MANY, url, fresh())
        own = pool.submit(ours, fresh(), work / f"{MANY}.jsonl", [judge(url) | {"model": "openai/judge"}])
        bare, own = bare.result().cpu, own.result().cpu
        assert stats(url)["answered"] == 2 * MANY
    table(["CPU s, bare litellm", "CPU s, ours", "Ratio"], [[f"{bare:.1f}", f"{own:.1f}", f"{own / bare:.2f}"]])


def rate_limits():
    def one(case):
        limiter, header, told, folder = case
        with server(limiter=limiter, rate=100, latency=0.05, header="Retry-After: 1\r\n" * header) as url:
            ours(folder, work / f"{MANY}.jsonl", [judge(url, **({"requests_per_minute": 6000} if told else {}))])
            seen = stats(url)
        share = seen["answered"] / (seen["last"] - seen["first"]) / 100
        kind = f"bucket of {limiter}" if limiter.isdigit() else f"{limiter} window"
        return [
            kind,
            "1 s" if header else "none",
            "yes" if told else "no",
            f"{share:.1%}",
            f"{seen['rejected'] / (seen['answered'] + seen['rejected']):.2%}",
        ]

    kinds = [
        (limiter, header, told)
        for told, header in ((False, True), (False, False), (True, True))
        for limiter in ("sliding", "fixed", "100", "10")
    ]
    with ThreadPoolExecutor(4) as pool:
        table(
            ["Limiter", "Retry-After", "Told", "Share of the limit", "Rejected"],
            list(pool.map(one, [(*kind, fresh()) for kind in kinds])),
        )


def screen_first():
    rows = []
    with server() as url:
        for setting in (False, True):
            judges = [judge(url, f"{'blind' if number > 4 else 'good'}-{number}") for number in range(9)]
            ours(folder := fresh(), work / f"{MANY}.jsonl", judges, screen_first=setting)
            verdict = json.loads((folder / "out/results.json").read_text())["corpora"]["main"]["verdict"]
            rows.append(
                [str(setting).lower(), f"{stats(url)['answered']:,}", f"{verdict['status']} {verdict['judge']}"]
            )
    table(["screen_first", "Calls", "Verdict"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cpu_and_reruns, through_litellm, rate_limits, screen_first)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curator", help="a Python that has bespokelabs-curator")
    parser.add_argument("--inspect", help="a Python that has inspect-ai and openai")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    rubric = load_rubric("safety", HERE)
    template = Template("single", rubric, rubric.choices, explain=False, columns=())
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for n in (FEW, MANY):
            lines = map(json.loads, write_corpus(work / f"{n}.jsonl", n, RESPONSE_CHARS).read_text().splitlines())
            prompts = [
                template.messages([Row(row["id"], row["prompt"], row["response"], (), row)])[0]["content"]
                for row in lines
            ]
            (work / f"{n}.json").write_text(json.dumps(prompts))
        for part in [parts[options.only]] if options.only else parts.values():
            part()
