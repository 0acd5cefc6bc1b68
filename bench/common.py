"""What the benchmarks share: running programs, and tables."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Word = str | int | Path
Cell = str | int | float | None


class NotRun(Exception):
    """A program or a privilege is missing."""


class Failed(Exception):
    """A program ended with an error."""


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]

    def text(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *([show(cell) for cell in row] for row in self.rows)]
        widths = [max(len(line[i]) for line in lines) for i in range(len(self.columns))]
        cells = (" | ".join(cell.ljust(width) for cell, width in zip(line, widths)) for line in lines)
        return f"### {self.title}\n\n" + "".join(f"| {line} |\n" for line in cells)

    def data(self) -> dict[str, Any]:
        return {"title": self.title, "rows": [dict(zip(self.columns, row)) for row in self.rows]}


def show(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 200 else f"{cell:.1f}" if abs(cell) >= 10 else f"{cell:.2f}"
    return "not run" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


@dataclass
class Bench:
    build: Path
    folder: Path

    @property
    def probe(self) -> Path:
        return self.build / "src/cli/probe"

    def own(self, name: str) -> Path:
        if not (self.build / "bench" / name).exists():
            raise NotRun(f"{name} is for x86_64; bench/instructions counts instructions on the other ISAs")
        return self.build / "bench" / name

    def under(self, mode: str, *targets: str) -> list[Word]:
        """The start of a probe command whose result calls() then reads."""
        form = [] if mode == "record" else ["--format", "json"]
        return [self.probe, mode, *targets, *form, "-o", self.folder / mode]

    def calls(self, mode: str) -> int:
        path = self.folder / mode
        report = json.loads(
            run(self.probe, "report", path, "--format", "json") if mode == "record" else path.read_text()
        )
        expect(report["missed"] + report["dropped"], 0)
        return sum(int(function["calls"]) for function in report["functions"])


def need(name: str) -> str:
    found = shutil.which(name, path="/usr/bin:/bin") or shutil.which(name)
    if not found:
        raise NotRun(f"{name} is not installed")
    return found


def run(*words: Word) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failed(f"{words[0]} ended with status {done.returncode}: {done.stderr}")
    return done.stdout


def seconds(*words: Word) -> float:
    start = time.perf_counter()
    run(*words)
    return time.perf_counter() - start


def figures(output: str) -> dict[str, float]:
    """Reads the lines that are a name and a number."""
    pairs = (line.split() for line in output.splitlines())
    return {pair[0]: float(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].replace(".", "").isdigit()}


def expect(hits: float, least: float, most: float | None = None) -> None:
    if not least <= hits <= (least if most is None else most):
        raise SystemExit(f"a probe fired {hits} times, not {least}" + ("" if most is None else f" to {most}"))


def in_turns(rounds: int, rows: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Measures each row once a round, in alternating order. A row that cannot run stays empty."""
    results: dict[str, list[float]] = {name: [] for name in rows}
    for turn in range(rounds):
        for name in reversed(list(rows)) if turn % 2 else rows:
            try:
                if len(results[name]) == turn:
                    results[name].append(rows[name]())
            except NotRun:
                continue
    return results
