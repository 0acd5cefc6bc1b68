"""What size costs: a large program, and ten times the usual work."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from common import Bench, Cell, NotRun, Table, Word, expect, figures, need, run


def usage(bench: Bench, rounds: int, commands: dict[str, list[Word]]) -> dict[str, dict[str, float]]:
    """The least time, processor time and peak memory of each command. They take turns."""
    measure = bench.own("usage")
    turns = [{name: figures(run(measure, *words)) for name, words in commands.items()} for _ in range(rounds)]
    return {name: {key: min(turn[name][key] for turn in turns) for key in turns[0][name]} for name in commands}


def node(bench: Bench) -> list[Table]:
    program = need("node")
    version: list[Word] = [program, "--version"]
    listed = json.loads(run(bench.probe, "list", "--format", "json", "*", "--", *version))["functions"]
    if not any(function["name"] == "node::Start" for function in listed):
        raise NotRun("this node has its functions in a library")

    def probed(name: str, target: str) -> list[Word]:
        return [bench.probe, "count", target, "--format", "json", "-o", bench.folder / name, "--", *version]

    few = {"uv_setup_args": probed("c", "uv_setup_args"), "node::Start": probed("cxx", "node::Start")}
    took = usage(bench, 40, {"node --version": version, **few})
    took |= usage(bench, 5, {"nm -C": [need("nm"), "-C", program], "*": probed("all", "*")})
    expect(bench.calls("c"), 1)
    expect(bench.calls("cxx"), 1)
    counted = json.loads((bench.folder / "all").read_text())["functions"]
    expect(sum(function["calls"] for function in counted if function["name"] in few), len(few))
    names = {"*": f"probe count of all {len(listed):,}", **{name: f"probe count {name}" for name in few}}
    rows: list[list[Cell]] = [
        [
            names.get(name, name),
            seen["ms"],
            seen["ms"] / took["nm -C" if name in ("nm -C", "*") else "node --version"]["ms"],
            seen["cpu"],
            seen["mb"],
        ]
        for name, seen in took.items()
    ]
    return [Table("node, from start to report", ["run", "ms", "ratio", "CPU ms", "peak MB"], rows)]


@dataclass
class Axis:
    name: str
    usual: int
    command: Callable[[int], list[Word]]
    calls: Callable[[], int]


def axes(bench: Bench) -> list[Axis]:
    def under(mode: str, kind: str, *words: str) -> Callable[[int], list[Word]]:
        return lambda count: [*bench.under(mode, "work", *words), "--", bench.own("grow"), kind, count]

    def functions(count: int) -> list[Word]:
        target = "crowd:crowd_*" if count == 100_000 else "crowd:crowd_*0"
        return [*bench.under("count", target), "--", bench.own("grow"), "functions", count, bench.own("crowd.so")]

    def report(count: int) -> list[Word]:
        run(*under("record", "calls")(count))
        return [bench.probe, "report", bench.folder / "record"]

    counted, timed, recorded = (partial(bench.calls, mode) for mode in ("count", "latency", "record"))
    return [
        Axis("functions counted", 10_000, functions, counted),
        Axis("live threads, timed", 1_000, under("latency", "threads"), timed),
        Axis("keys of --by", 6_000, under("count", "keys", "--by", "arg0"), counted),
        Axis("programs, counted", 100, under("count", "processes"), counted),
        Axis("calls recorded", 1_000_000, under("record", "calls"), recorded),
        Axis("calls in a report", 1_000_000, report, recorded),
    ]


def growth_row(bench: Bench, axis: Axis) -> list[Cell]:
    took = []
    for count in (axis.usual, 10 * axis.usual):
        took.append(usage(bench, 3, {axis.name: axis.command(count)})[axis.name])
        expect(axis.calls(), count)
    usual, more = took
    return [axis.name, axis.usual, usual["cpu"], more["cpu"] / usual["cpu"], usual["mb"], more["mb"] / usual["mb"]]


def growth(bench: Bench) -> list[Table]:
    rows: list[list[Cell]] = []
    for axis in axes(bench):
        try:
            rows.append(growth_row(bench, axis))
        except NotRun:
            rows.append([axis.name, axis.usual, None, None, None, None])
    columns = ["of", "usual", "CPU ms", "times that at tenfold", "peak MB", "times those at tenfold"]
    return [Table("Ten times the work", columns, rows)]
