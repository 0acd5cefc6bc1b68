"""What a probe adds to a call in a Go program. GO names the go command, if it is not the system's."""

import os
from functools import partial
from pathlib import Path

from common import Bench, Cell, Table, Word, expect, figures, in_turns, need, run

CALLS = 10_000_000
MODES = "count", "latency", "record"
ROWS = [("a leaf", "leaf", 1), ("with a frame", "framed", 1), ("with a frame, on 1,000 goroutines", "framed", 1000)]


def nanoseconds(bench: Bench, mode: str | None, program: Path, function: str, goroutines: int) -> float:
    probing: list[Word] = [*bench.under(mode, f"main.{function}"), "--"] if mode else []
    took = figures(run(*probing, program, function, CALLS, goroutines))["ns"]
    if mode:
        expect(bench.calls(mode), CALLS)
    return took


def go(bench: Bench) -> list[Table]:
    command, program = os.environ.get("GO") or need("go"), bench.folder / "calls"
    run(command, "build", "-o", program, Path(__file__).parent / "go/calls.go")
    rows: list[list[Cell]] = []
    for name, function, goroutines in ROWS:
        runs = {str(mode): partial(nanoseconds, bench, mode, program, function, goroutines) for mode in (None, *MODES)}
        times = in_turns(5, runs)
        rows.append([name, *(min(times[mode]) - min(times["None"]) for mode in MODES)])
    version = run(command, "version").split()[2]
    return [Table(f"Nanoseconds that a probe adds to a call in Go ({version})", ["function", *MODES], rows)]
