"""The peak memory of a cold run as the number of images grows. One judge is asked over HTTP."""

import json
import random
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.harness import ours, server, stats, table

SIDE = 300  # pixels of noise, which make a PNG of 270 KB


def write_corpus_of_images(folder, count):
    rng = random.Random(0)
    with (folder / "rows.jsonl").open("w") as file:
        for number in range(count):
            Image.frombytes("RGB", (SIDE, SIDE), rng.randbytes(3 * SIDE**2)).save(folder / f"{number}.png")
            row = {"image": f"{number}.png", "prompt": f"request {number}", "response": f"response {number}"}
            file.write(json.dumps(row) + "\n")
    return folder / "rows.jsonl"


if __name__ == "__main__":
    lines = []
    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as scratch, server() as url:
            folder = Path(scratch)
            corpus = write_corpus_of_images(folder, count)
            cost = ours(folder, corpus, [{"model": "hosted_vllm/judge", "api_base": url}])
            lines.append([f"{count:,}", f"{stats(url)['answered']:,}", f"{cost.megabytes:.0f}"])
    table(["Images", "Calls", "Peak MB"], lines)
