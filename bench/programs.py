"""What probes do to real programs."""

import json
import os
import random
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from common import Bench, Cell, NotRun, Table, Word, expect, figures, in_turns, need, run, seconds
from micro import run_peer, uftrace_calls

SQL = """
create table t(id integer primary key, n, s);
with recursive c(i) as (select 1 union all select i + 1 from c where i < 60000)
insert into t select i, i * 7919 % 10007, printf('%x', i * 104729) from c;
create index by_s on t(s);
select count(*), sum(length(s)) from (select n, max(s) s from t group by n order by s);
"""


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
    probed: list[Word] = [*bench.under("count", "libc:getppid"), "--", need("true")]
    times = in_turns(300, {"plain": partial(seconds, need("true")), "probed": partial(seconds, *probed)})
    expect(bench.calls("count"), 0)
    run(*probed[:-1], need("dash"), "-c", ":")  # which sets $PPID
    expect(bench.calls("count"), 1)
    rows: list[list[Cell]] = []
    for name, pick in (("best", 0), ("median", len(times["plain"]) // 2)):
        plain, with_probe = (sorted(times[way])[pick] * 1e3 for way in ("plain", "probed"))
        rows.append([name, plain, with_probe, with_probe - plain])
    return [Table("Start-up of probe count libc:getppid -- true, in ms", ["run", "true", "probed", "added"], rows)]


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


def methods(bench: Bench, *words: Word) -> Counter[str]:
    report = json.loads(run(bench.probe, "list", "--format", "json", *words))
    return Counter(function["method"] for function in report["functions"]) + Counter(
        row["reason"] for row in report["skipped"]
    )


def coverage(bench: Bench) -> list[Table]:
    server = redis_server(bench, "socket")
    modules: dict[str, tuple[str, list[Word]]] = {
        "libc": ("libc:*", server),
        "libstdc++": ("libstdc++:*", server),
        "sqlite3": ("*sqlite3:*", [need("sqlite3")]),
        "redis-server": ("*", server),
        "grep": ("*", [need("grep"), "x"]),
        "python3": ("*", [need("python3"), "-c", "input()"]),
    }
    counts = {}
    for name, (target, command) in modules.items():
        with running(*command) as process:
            time.sleep(0.5)
            counts[name] = (methods(bench, target, "--", *command), methods(bench, target, "-p", process.pid))
    totals = [sum((pair[when] for pair in counts.values()), Counter[str]()) for when in (0, 1)]
    counts["all"] = (totals[0], totals[1])
    rows: list[list[Cell]] = [
        [name, pair[0].total(), *(f"{count['branch'] / count.total():.2%}" for count in pair)]
        for name, pair in counts.items()
    ]
    rest: list[list[Cell]] = [
        ["no branch fits, so it takes a trap" if why == "trap" else why, totals[0][why], totals[1][why]]
        for why in totals[0] + totals[1]
        if why != "branch"
    ]
    return [
        Table("Functions that take a branch", ["module", "functions", "at start-up", "threaded"], rows),
        Table("The rest", ["reason", "at start-up", "threaded"], rest),
    ]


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


def sqlite(bench: Bench) -> list[Table]:
    data = bench.folder / "uftrace"

    def timed(*tool: Word) -> float:
        """The shell times each statement itself."""
        output = run_peer(*tool, need("sqlite3"), ":memory:", f".read {bench.folder / 'script'}")
        return sum(float(line.split()[3]) for line in output.splitlines() if line.startswith("Run Time:"))

    (bench.folder / "script").write_text(".timer on" + SQL)
    rows = {mode: partial(timed, *bench.under(mode, "*sqlite3:*"), "--") for mode in ("count", "record")}
    uftrace: list[Word] = ["record", "-d", data, "--no-libcall", "--no-event", "-P", ".@libsqlite3"]
    times = in_turns(9, {"record": rows["record"], "uftrace": lambda: timed(need("uftrace"), *uftrace)})
    # Short runs need more turns to meet a quiet moment.
    times |= in_turns(30, {"unprobed": timed, "count": rows["count"]})
    # The two count in different ways. _start takes no return probe, so it is not recorded.
    expect(bench.calls("count"), bench.calls("record") + 1)
    base = min(times["unprobed"])
    table: list[list[Cell]] = [["unprobed", base * 1e3, 1.0, "", ""]]
    for name in ("count", "record", "uftrace"):
        if not times[name]:
            table.append([name, None, None, None, None])
            continue
        calls = uftrace_calls(data, ".*") if name == "uftrace" else bench.calls(name)
        if not calls:
            raise NotRun(f"{name} saw no calls")
        table.append(
            [name, min(times[name]) * 1e3, min(times[name]) / base, calls, (min(times[name]) - base) / calls * 1e9]
        )
    return [
        Table(
            "sqlite3 with every function probed, start-up aside",
            ["run", "ms", "ratio", "calls seen", "ns added a call"],
            table,
        )
    ]
