"""What probes do to real programs."""

import os
import random
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from common import Bench, Cell, Table, Word, expect, figures, in_turns, need, run, seconds


@contextmanager
def running(*words: Word, errors: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """The program runs until its input closes or it gets SIGTERM."""
    with subprocess.Popen(
        [str(word) for word in words], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def redis_server(bench: Bench, name: str) -> list[Word]:
    return [need("redis-server"), "--port", 0, "--unixsocket", bench.folder / name, "--save", "", "--dir", bench.folder]


def startup(bench: Bench) -> list[Table]:
    probed: list[Word] = [*bench.under("count", "malloc"), "--", need("true")]
    times = in_turns(300, {"plain": partial(seconds, need("true")), "probed": partial(seconds, *probed)})
    expect(bench.calls("count"), 0)
    run(*bench.under("count", "getppid"), "--", need("dash"), "-c", ":")  # which sets $PPID
    expect(bench.calls("count"), 1)
    rows: list[list[Cell]] = []
    for name, pick in (("best", 0), ("median", len(times["plain"]) // 2)):
        plain, with_probe = (sorted(times[way])[pick] * 1e3 for way in ("plain", "probed"))
        rows.append([name, plain, with_probe, with_probe - plain])
    return [Table("Start-up of probe count malloc -- true, in ms", ["run", "true", "probed", "added"], rows)]


def children(bench: Bench) -> list[Table]:
    count = 500
    script = [need("dash"), "-c", f"i=0; while [ $i -lt {count} ]; do {need('true')}; i=$((i + 1)); done"]
    tools: dict[str, list[Word]] = {
        "alone": [],
        "strace -fc": [need("strace"), "-fc", "-o", bench.folder / "strace"],
        "probe count": [*bench.under("count", "libc:__libc_start_main", "libc:malloc"), "--"],
        "probe latency": [*bench.under("latency", "libc:malloc"), "--"],
    }
    busy: dict[str, list[float]] = {name: [] for name in tools}

    def timed(name: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        took = seconds(*tools[name], *script)
        busy[name].append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        return took

    times = in_turns(9, {name: partial(timed, name) for name in tools})
    expect(bench.calls("count") - bench.calls("latency"), count + 1)
    rows: list[list[Cell]] = [
        [name, min(times[name]) * 1e3, statistics.median(times[name]) * 1e3, statistics.median(busy[name]) * 1e3]
        for name in tools
    ]
    return [Table(f"A script with {count} short children, in ms", ["run", "best", "median", "median CPU time"], rows)]


def threads(bench: Bench) -> list[Table]:
    count, hits = 10000, 5000000
    rows: list[list[Cell]] = []
    for mode in ("count", "latency"):
        seen = figures(run(*bench.under(mode, "work"), "--", bench.own("throng"), count, hits))
        expect(bench.calls(mode), count + hits)
        rows.append([f"probe {mode}", seen["first"], seen["last"]])
    return [Table(f"A probed call among {count:,} live threads, in ns", ["run", "first thread", "last thread"], rows)]


def longest_pause(bench: Bench, attach: bool) -> float:
    with running(bench.own("ticker")) as ticker:
        assert ticker.stdout
        ticker.stdout.readline()
        if attach:
            run(*bench.under("count", "tick"), "-p", ticker.pid, "-d", "0.03")
        else:
            time.sleep(0.05)
        seen = figures(ticker.communicate()[0])
    if attach:
        expect(bench.calls("count"), max(seen["surely"], 1), seen["perhaps"])
    return seen["pause"]


def pause(bench: Bench) -> list[Table]:
    pauses = in_turns(
        30, {"left alone": partial(longest_pause, bench, False), "attached to": partial(longest_pause, bench, True)}
    )
    rows: list[list[Cell]] = [[name, statistics.median(times), max(times)] for name, times in pauses.items()]
    return [Table("A process's longest pause under probe -p, in ms", ["process", "median of 30", "worst"], rows)]


def spread(ratios: list[float]) -> list[Cell]:
    """The median, and its standard error from the interquartile range."""
    low, median, high = statistics.quantiles(ratios)
    return [f"{median:.2%}", f"{0.93 * (high - low) / len(ratios) ** 0.5:.2%}"]


def redis_row(bench: Bench, command: str, pipeline: int) -> list[Cell]:
    socket = bench.folder / f"{command}-{pipeline}"
    client: list[Word] = [need("redis-benchmark"), "-s", socket, "-t", command, "-P", pipeline, "-n", 10**9, "--csv"]
    server = [*redis_server(bench, socket.name), "--logfile", bench.folder / "log"]
    with running("env", f"LD_PRELOAD={bench.own('redis.so')}", *server) as measuring:
        while not socket.exists() and measuring.poll() is None:
            time.sleep(0.01)
        with running(*client, errors=subprocess.DEVNULL):
            output = measuring.communicate(timeout=300)[0]
    expect(measuring.returncode == 0, True)
    pairs = [[float(ns) for ns in line.split()] for line in output.splitlines()]
    rate = 1e9 / statistics.median(plain for plain, _ in pairs)
    return [command.upper(), pipeline, rate, *spread([plain / probed for plain, probed in pairs])]


def redis(bench: Bench) -> list[Table]:
    rows = [redis_row(bench, command, pipeline) for pipeline in (1, 16) for command in ("set", "get")]
    columns = ["command", "pipeline", "requests a second", "probed", "standard error"]
    return [Table("redis with light handlers on processCommand's entry and return", columns, rows)]


def grep(bench: Bench) -> list[Table]:
    os.environ["LC_ALL"] = "C"
    chooser = random.Random(1)
    words = ["".join(chooser.choices("abcdefghijklmnop", k=6)) for _ in range(3000)]
    block = "".join(" ".join(chooser.choices(words, k=12)) + "\n" for _ in range(20_000))
    (bench.folder / "large").write_text(block * 100)
    (bench.folder / "small").write_text(block[:5000])
    probed: list[Word] = [*bench.under("count", "libc:memrchr"), "--"]
    search = [need("grep"), "-c", "a[b-e]"]
    rows = {
        f"{size} {way}": partial(seconds, *(probed if way == "probed" else []), *search, bench.folder / size)
        for size in ("small", "large")
        for way in ("plain", "probed")
    }
    times = in_turns(21, rows)
    hits = bench.calls("count")
    interposed = run("env", f"LD_PRELOAD={bench.own('memrchr.so')}", *search, bench.folder / "large")
    expect(hits, figures(interposed)["calls"])
    plain, with_probe = (min(times[f"large {way}"]) - min(times[f"small {way}"]) for way in ("plain", "probed"))
    rate = hits / plain / 1e6
    row: list[Cell] = [plain * 1e3, rate, f"{with_probe / plain - 1:+.1%}", f"{(with_probe / plain - 1) / rate:+.2%}"]
    columns = ["ms unprobed", "million hits a second", "added", "added at a million a second"]
    return [Table("grep with memrchr counted, start-up aside", columns, [row])]
