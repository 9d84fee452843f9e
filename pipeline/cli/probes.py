"""What `--probe` found, for the terminal."""

from collections.abc import Iterator, Sequence

from pipeline.calls.session import Probe
from pipeline.core.text import NOTHING
from pipeline.report.document import Block, Heading, Paragraph, Table

SHOWN_CHARS = 200


def probe_blocks(probes: Sequence[Probe]) -> Iterator[Block]:
    if not probes:
        return
    yield Heading("One call for each judge")
    header = ["Judge", "Model served", "Read as", "Log probabilities", "Seconds", "Price"]
    yield Table("", "", header, [_row(probe) for probe in probes])
    for probe in probes:
        name = f"Judge '{probe.judge}'"
        if probe.problem:
            yield Paragraph(probe.problem if probe.problem.startswith(name) else f"{name}: {probe.problem}", "bad")
        elif not probe.ok:
            said = f"It said: {probe.reply[:SHOWN_CHARS]!r}" if probe.reply else "It has no text."
            yield Paragraph(f"{name}: its reply gives no label ({probe.reason}). {said}", "bad")


def _row(probe: Probe) -> list[str]:
    if probe.problem:
        return [probe.judge, NOTHING, "no reply", NOTHING, NOTHING, NOTHING]
    return [
        probe.judge,
        probe.served or NOTHING,
        probe.label or f"no label ({probe.reason})",
        "yes" if probe.logprobs else "no",
        f"{probe.seconds:.2f}",
        "unknown" if probe.usd is None else f"${probe.usd:.6f}",
    ]
