"""What a heap profile costs, beside heaptrack."""

import mmap
import os
import re
import resource
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import Bench, Cell, Failed, NotRun, Table, Word, expect, need

ROUNDS = 3
POLL_SECONDS = 0.02

SQL = """
create table words(id integer primary key, word text);
insert into words select value, printf('word %d', value * 7919 % 10007) from generate_series(1, 20000);
create index by_word on words(word);
select sum(length(upper(replace(word, 'o', '00')) || value)) from words, generate_series(1, {passes});
"""
PYTHON = """
import json
rows = [dict(id=i, name=str(i), tags=[i, str(-i)]) for i in range(10000)]
for _ in range({passes}):
    assert len(sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])) == len(rows)
"""

# With so many more passes, a job allocates more but holds no more.
JOBS: dict[str, Callable[[int], list[Word]]] = {
    "sqlite3": lambda scale: [need("sqlite3"), "-lookaside", 0, 0, ":memory:", SQL.format(passes=20 * scale)],
    "python3": lambda scale: ["env", "PYTHONMALLOC=malloc", need("python3"), "-c", PYTHON.format(passes=10 * scale)],
}


@dataclass
class Cost:
    seconds: float
    megabytes: float


def resident_pages(pid: int) -> int:
    """Of a process and its descendants. A page that two of them map counts twice."""
    try:
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return own + sum(resident_pages(int(child)) for child in children)


def cost(words: list[Word]) -> Cost:
    """The processor time of all the processes, and the most memory that they held at once."""
    pages = 0
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
            pages = max(pages, resident_pages(job.pid))
            time.sleep(POLL_SECONDS)
    _, status, usage = ended
    if status:
        raise Failed(f"{words[0]} ended with wait status {status}")
    # The kernel's own figure catches a short peak, but starts from our size.
    largest = usage.ru_maxrss if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
    return Cost(usage.ru_utime + usage.ru_stime, max(pages * mmap.PAGESIZE / 2**20, largest / 2**10))


def least(costs: list[Cost]) -> Cost:
    return Cost(min(each.seconds for each in costs), min(each.megabytes for each in costs))


def measure(bench: Bench, name: str, scale: int) -> list[Cell]:
    job = JOBS[name](scale)
    setting, command = (job[:2], job[2:]) if job[0] == "env" else ([], job)
    tools: dict[str, list[Word]] = {"alone": [], "probe": [bench.probe, "heap", "-o", bench.folder / "heap", "--"]}
    try:
        tools["heaptrack"] = [need("heaptrack"), "-o", bench.folder / "heaptrack"]
    except NotRun:
        pass
    runs: dict[str, list[Cost]] = {tool: [] for tool in tools}
    for _ in range(ROUNDS if scale == 1 else 1):
        for tool, words in tools.items():
            runs[tool].append(cost([*setting, *words, *command]))
    report = (bench.folder / "heap").read_text()
    expect(report.count("\nprobe: "), 0)  # these lines say that something was left out
    alone, ours = least(runs["alone"]), least(runs["probe"])
    theirs = least(runs["heaptrack"]) if "heaptrack" in runs else None
    return [
        name,
        int(re.findall(r"(\d+) allocations", report)[-1]),
        *(alone.seconds, ours.seconds, theirs.seconds if theirs else None),
        *(alone.megabytes, ours.megabytes, theirs.megabytes if theirs else None),
    ]


def heap(bench: Bench) -> list[Table]:
    columns = [f"{tool}, {unit}" for unit in ("s", "MB") for tool in ("alone", "probe", "heaptrack")]
    rows = [measure(bench, name, scale) for name in JOBS for scale in (1, 10)]
    return [Table("Processor time and memory of a heap profile", ["job", "allocations", *columns], rows)]
