"""The cost of a hit and of attaching, beside the peers."""

import re
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import Bench, Cell, Failed, NotRun, Table, Word, expect, figures, in_turns, need, run

FAST_CALLS = 2_000_000
SLOW_CALLS = 20_000


def getppid(bench: Bench) -> list[Table]:
    lines = [line.split() for line in run(bench.own("getppid")).splitlines()[1:]]
    rows: list[list[Cell]] = [
        [name, *((None, None) if rest[0] == "not" else map(float, rest))] for name, *rest in lines
    ]
    return [Table("getppid with an empty probe", ["probe", "ns a call", "ns added"], rows)]


def shapes_table(ns: dict[str, float]) -> Table:
    rows: list[list[Cell]] = []
    for kind, suffix in (("uprobe", ""), ("uretprobe", "_return")):
        for shape in ("nop", "push", "ret"):
            ours, kernel = ns[f"{shape}_ours{suffix}"], ns[f"{shape}_kernel{suffix}"]
            rows.append(
                [f"{kind}-{shape}", 1e3 / ours, 1e3 / kernel if kernel else None, kernel / ours if kernel else None]
            )
    return Table("Millions of probed calls a second", ["shape", "libprobe", "kernel", "ratio"], rows)


def hits(bench: Bench) -> list[Table]:
    ns = figures(run(bench.own("hits")))
    unprobed = statistics.median(value for name, value in ns.items() if name.startswith("framed_none"))
    added = {name: value - unprobed for name, value in ns.items()}
    floors = [min(added[name] for name in ns if name.startswith(f"floor_{way}")) for way in ("entry", "return")]
    by_hand = [added[name] if ns[name] else None for name in ("any_entry", "any_return")]
    costs: list[list[Cell]] = [
        ["the floor: a detour that does nothing", *floors],
        ["counting, with no handler", added["framed_counting"], ""],
        ["a minimal handler", added["framed_minimal"], added["framed_minimal_return"]],
        ["a light handler", added["framed_light"], added["framed_light_return"]],
        ["a wide handler", added["framed_wide"], added["framed_wide_return"]],
        ["a full handler", added["framed_full"], added["framed_full_return"]],
        ["by hand, saving the integer scratch registers", added["integer_entry"], added["integer_return"]],
        ["by hand, saving those and AVX state", *by_hand],
        ["on a compiler's patch site", ns["padded_ours"] - ns["padded_none"], ""],
        ["inside a function, minimal", added["framed_minimal_inside"], ""],
        ["inside a function, light", added["framed_light_inside"], ""],
        ["a breakpoint and an empty signal handler", added["floor_trap"], ""],
        ["by trap", "", added["framed_trap_return"]],
        ["disabled", "", added["framed_disabled"]],
        ["detached", "", added["framed_detached"]],
    ]
    ratios: list[list[Cell]] = [
        ["a full handler's entry / by hand with AVX state", by_hand[0] and added["framed_full"] / by_hand[0]],
        ["a whole call with entry and return, trap / branch", ns["framed_trap_return"] / ns["framed_minimal_return"]],
        ["two threads on one site / one thread", ns["one_thread"] / ns["two_threads"]],
        ["two processes, which share nothing / one", ns["one_thread"] / ns["two_processes"]],
    ]
    return [
        Table("Nanoseconds added to a call", ["probe", "entry", "entry and return"], costs),
        shapes_table(ns),
        Table("Ratios", ["of", "ratio"], ratios),
    ]


def run_peer(*words: Word) -> str:
    try:
        return run(*words)
    except Failed as failure:
        raise NotRun(str(failure)) from failure


def time_probe(bench: Bench, mode: str) -> float:
    ns = figures(run(*bench.under(mode, "hot_function"), "--", bench.own("loop"), FAST_CALLS))["ns"]
    expect(bench.calls(mode), FAST_CALLS)
    return ns


def uftrace_calls(data: Path, pattern: str) -> int:
    report = run(need("uftrace"), "report", "-d", data, "-f", "call", "--no-pager")
    return sum(int(count) for count in re.findall(rf"^ *(\d+) +{pattern}$", report, re.MULTILINE))


def time_uftrace(bench: Bench) -> float:
    data = bench.folder / "uftrace"
    output = run_peer(
        need("uftrace"),
        "record",
        "-d",
        data,
        "--no-libcall",
        "--no-event",
        "-P",
        "hot_function",
        bench.own("loop"),
        FAST_CALLS,
    )
    expect(uftrace_calls(data, "hot_function"), FAST_CALLS)
    return figures(output)["ns"]


def time_ltrace(bench: Bench) -> float:
    log = bench.folder / "ltrace"
    output = run_peer(need("ltrace"), "-L", "-x", "hot_function", "-o", log, bench.own("loop"), SLOW_CALLS // 10)
    expect(log.read_text().count("hot_function("), SLOW_CALLS // 10)
    return figures(output)["ns"]


def time_bpftrace(bench: Bench) -> float:
    loop = bench.own("loop")
    script = (
        f"uprobe:{loop}:hot_function {{ @entries = count() }} uretprobe:{loop}:hot_function {{ @returns = count() }}"
    )
    result = figures(run_peer(need("bpftrace"), "-e", script, "-c", f"{loop} {SLOW_CALLS}"))
    expect(result["@returns:"], SLOW_CALLS)
    return result["ns"]


def time_xray(bench: Bench) -> float:
    program = bench.folder / "xray"
    if not program.exists():
        flags = ["-O2", "-DXRAY", "-fxray-instrument", "-fxray-instruction-threshold=100000", "-fxray-ignore-loops"]
        run_peer(need("clang"), *flags, Path(__file__).parent / "loop.c", "-o", program, "-lstdc++")
    result = figures(run(program, FAST_CALLS))
    expect(result["hits"], 2 * FAST_CALLS)
    return result["ns"]


def time_handlers(bench: Bench) -> float:
    result = figures(run(bench.own("loop-probed"), FAST_CALLS))
    expect(result["hits"], 2 * FAST_CALLS)
    return result["ns"]


def peers(bench: Bench) -> list[Table]:
    tools: dict[str, Callable[[], float]] = {
        "unprobed": lambda: figures(run(bench.own("loop"), FAST_CALLS))["ns"],
        "probe count (entry only)": partial(time_probe, bench, "count"),
        "libprobe, counting handlers": partial(time_handlers, bench),
        "LLVM XRay, counting handlers (needs a rebuild)": partial(time_xray, bench),
        "two readings of the clock": lambda: figures(run(bench.own("loop-clocked"), FAST_CALLS))["ns"],
        "probe latency": partial(time_probe, bench, "latency"),
        "probe record": partial(time_probe, bench, "record"),
        "uftrace record": partial(time_uftrace, bench),
        "bpftrace, counting (needs root)": partial(time_bpftrace, bench),
        "ltrace": partial(time_ltrace, bench),
    }
    results = in_turns(7, tools)
    base = min(results.pop("unprobed"))
    rows: list[list[Cell]] = [[name, min(times) - base if times else None] for name, times in results.items()]
    size = (bench.folder / "record").stat().st_size / FAST_CALLS
    return [
        Table("Nanoseconds added to a call, with entry and return probed", ["tool", "ns"], rows),
        Table("Bytes a call on disk", ["tool", "bytes"], [["probe record", size]]),
    ]


def attach(bench: Bench) -> list[Table]:
    cases: list[tuple[str, list[Word]]] = [("libc:getppid", []), ("libc:*", [])]
    if (bench.build / "bench/crowd.so").exists():
        cases += [(target, [bench.own("crowd.so")]) for target in ("crowd:crowd_*0", "crowd:crowd_*")]
    rows: list[list[Cell]] = []
    for target, library in cases:
        for process in ("alone", "threaded"):
            tries = 7 if library else 60
            runs = [figures(run(bench.own("attaching"), target, process, *library)) for _ in range(tries)]
            best = {name: min(one[name] for one in runs) for name in runs[0]}
            rows.append(
                [target, process, int(best["sites"]), best["attach"], best["detach"], best["bytes"] / best["sites"]]
            )
    return [
        Table(
            "A process's first attach",
            ["target", "process", "branches", "attach ms", "detach ms", "bytes a site"],
            rows,
        )
    ]
