"""What a question adds to a call, beside the other tools that can ask it."""

import json
import re
import resource
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from common import Bench, Cell, Table, Word, expect, in_turns, need, run
from micro import run_peer, uftrace_calls

SPEC = "lookup(key:s64, name:str, kind:s32=[arg2+8])"
FRAMES = 30
ROUNDS = 3

# Enough for the calls to outweigh each tool's start, and multiples of 16.
CALLS = {"probe": 1_600_000, "bpftrace": 160_000, "uftrace": 800_000, "ltrace": 1_600, "heaptrack": 400_000}


@dataclass
class Question:
    words: list[str]  # of probe
    script: str  # of bpftrace, where ENTRY and RETURN are those of the probed function
    share: float = 1  # of the calls that are in the answer
    unpaired: int = 0  # the last starts, which have no end
    program: str = "asked"
    library: str = ""  # which the program is to load, and which then has the function
    others: dict[str, list[str]] = field(default_factory=dict)  # the words of the other tools that can ask it

    @property
    def function(self) -> str:
        return "lookup" if self.program == "asked" else "work"


DAILY = {
    "filter on an integer": Question(["count", SPEC, "--if", "key == 3"], "ENTRY /arg0 == 3/ { @ = count() }", 1 / 16),
    "filter on the duration": Question(
        ["latency", "lookup", "--if", "duration > 10s"],
        "ENTRY { @start[tid] = nsecs } RETURN /nsecs - @start[tid] > 10000000000/ { @ = count() }",
        0,
        others={"uftrace": ["-t", "10s"]},
    ),
    "group by a string": Question(["count", SPEC, "--by", "name"], "ENTRY { @[str(arg1)] = count() }"),
    "trace with a string, to a file": Question(
        ["trace", "lookup(key:s64, name:str) -> s64"],
        'ENTRY { @name[tid] = arg1 } RETURN { printf("%s %d\\n", str(@name[tid]), retval) }',
        others={"uftrace": ["-A", "lookup@arg1,arg2/s", "-R", "lookup@retval"], "ltrace": []},
    ),
    "stack of 30 frames": Question(["stacks", "work"], "ENTRY { @[ustack] = count() }", program="deep"),
    "heap: malloc and free, 30 frames deep": Question(
        ["heap"],
        "uprobe:LIBC:malloc { @size[tid] = arg0 } uprobe:LIBC:free { delete(@live[arg0]) } "
        "uretprobe:LIBC:malloc { @live[retval] = @size[tid]; @bytes[ustack] = sum(@size[tid]) }",
        program="deep-allocating",
        others={"heaptrack": []},
    ),
}

FURTHER = {
    "filter on a field": Question(
        ["count", SPEC, "--if", "kind == 1"], "ENTRY /1 == *(int32 *)(arg2 + 8)/ { @ = count() }", 1 / 2
    ),
    "filter on a string": Question(
        ["count", SPEC, "--if", 'name == "/srv/www/index.html"'],
        'ENTRY /str(arg1) == "/srv/www/index.html"/ { @ = count() }',
        1 / 2,
    ),
    "group by an integer": Question(["count", SPEC, "--by", "key"], "ENTRY { @[arg0] = count() }"),
    "sum by a field": Question(
        ["count", SPEC, "--by", "kind", "--sum", "key"], "ENTRY { @[*(int32 *)(arg2 + 8)] = sum(arg0) }"
    ),
    "count under another call": Question(
        ["count", "lookup", "--under", "main"], "MAIN { @under[tid] = 1 } ENTRY /@under[tid]/ { @ = count() }"
    ),
    "time until the next call": Question(
        ["latency", "lookup", "--until", "lookup"],
        "ENTRY { if (@start[tid]) { @ = hist(nsecs - @start[tid]) } @start[tid] = nsecs }",
        unpaired=1,
    ),
    "time until a matching call": Question(
        ["latency", SPEC, "--until", SPEC, "--match", "key=key"],
        "ENTRY { if (@start[arg0]) { @ = hist(nsecs - @start[arg0]) } @start[arg0] = nsecs }",
        unpaired=16,
    ),
    "stack of 30 frames in a library from dlopen": Question(
        ["stacks", "deep.so:work"], "ENTRY { @[ustack] = count() }", program="deep", library="deep.so"
    ),
}


def timed(runner: Callable[..., str], *words: Word) -> tuple[float, str]:
    """The processor time of all its processes, and its output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = runner(*words)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def subject(bench: Bench, question: Question, calls: int) -> list[Word]:
    return [bench.own(question.program), calls, *([bench.own(question.library)] if question.library else [])]


def time_alone(bench: Bench, question: Question, calls: int) -> float:
    return timed(run, *subject(bench, question, calls))[0]


def calls_answered(bench: Bench, mode: str) -> int:
    path = bench.folder / mode
    if mode == "trace":
        return path.read_bytes().count(b"\n")
    if mode == "heap":
        return int(re.findall(r"(\d+) allocations?", path.read_text())[-1])
    if mode == "stacks":
        stacks = json.loads(path.read_text())["stacks"]
        return sum(stack["calls"] for stack in stacks if len(stack["frames"]) >= FRAMES)
    return bench.calls(mode)


def time_probe(bench: Bench, question: Question, calls: int) -> float:
    mode, *words = question.words
    in_text: list[Word] = [bench.probe, mode, "-o", bench.folder / mode]
    start = in_text if mode in ("trace", "heap") else bench.under(mode)
    took, _ = timed(run, *start, *words, "--", *subject(bench, question, calls))
    expect(calls_answered(bench, mode), max(calls * question.share - question.unpaired, 0))
    return took


def time_bpftrace(bench: Bench, question: Question, calls: int) -> float:
    module, answer = bench.own(question.library or question.program), bench.folder / "answer"
    script = question.script.replace("ENTRY", f"uprobe:{module}:{question.function}")
    script = script.replace("RETURN", f"uretprobe:{module}:{question.function}")
    script = script.replace("MAIN", f"uprobe:{module}:main")
    command = subject(bench, question, calls)
    if "LIBC" in script:
        # The kernel would probe every process that maps the system's own file.
        libc = bench.folder / "libc.so.6"
        shutil.copy(re.findall(r"libc\.so\.6 => (\S+)", run_peer(need("ldd"), module))[0], libc)
        script = script.replace("LIBC", str(libc))
        command = [need("env"), f"LD_LIBRARY_PATH={bench.folder}", *command]
    took, _ = timed(run_peer, need("bpftrace"), "-o", answer, "-e", script, "-c", " ".join(map(str, command)))
    if "count()" in script:
        counts = re.findall(r"^(?:@|@\[.*\]|\]): (\d+)$", answer.read_text(), re.MULTILINE)
        # On a busy machine it loses a call now and then.
        expect(sum(map(int, counts)), 0.99 * calls * question.share, calls * question.share)
    return took


def time_uftrace(bench: Bench, question: Question, calls: int) -> float:
    data = bench.folder / "uftrace"
    words: list[Word] = ["record", "-d", data, "--no-libcall", "--no-event", "-P", question.function]
    took, _ = timed(run_peer, need("uftrace"), *words, *question.others["uftrace"], *subject(bench, question, calls))
    if calls * question.share:
        expect(uftrace_calls(data, question.function), calls * question.share)
    return took


def time_ltrace(bench: Bench, question: Question, calls: int) -> float:
    log, prototypes = bench.folder / "ltrace", bench.folder / "prototypes"
    prototypes.write_text("long lookup(long, string);\n")
    words: list[Word] = ["-L", "-F", prototypes, "-x", question.function, "-o", log, *question.others["ltrace"]]
    took, _ = timed(run_peer, need("ltrace"), *words, *subject(bench, question, calls))
    expect(log.read_text().count('"/srv/'), calls)
    return took


def time_heaptrack(bench: Bench, question: Question, calls: int) -> float:
    words: list[Word] = [need("heaptrack"), "-o", bench.folder / "heaptrack", *subject(bench, question, calls)]
    took, output = timed(run_peer, "sh", "-c", '"$@" 2>&1', "sh", *words)
    # It counts what its own libraries allocate too.
    expect(int(re.findall(r"^\s*allocations:\s*(\d+)", output, re.MULTILINE)[0]), calls, calls + 100)
    return took


TOOLS = {
    "probe": time_probe,
    "bpftrace": time_bpftrace,
    "uftrace": time_uftrace,
    "ltrace": time_ltrace,
    "heaptrack": time_heaptrack,
}


def added(bench: Bench, question: Question) -> dict[str, float | None]:
    """Nanoseconds a call, for each tool that can ask. A run with no calls gives the tool's start."""
    tools = {"alone": time_alone, **{name: TOOLS[name] for name in ("probe", "bpftrace", *question.others)}}
    calls = {"alone": CALLS["probe"], **CALLS}
    runs = {
        f"{name} {count}": partial(tool, bench, question, count)
        for name, tool in tools.items()
        for count in (calls[name], 0)
    }
    times = in_turns(ROUNDS, runs)
    ns = {
        name: (min(times[f"{name} {calls[name]}"]) - min(times[f"{name} 0"])) / calls[name] * 1e9
        for name in tools
        if times[f"{name} {calls[name]}"] and times[f"{name} 0"]
    }
    return {name: ns[name] - ns["alone"] if name in ns else None for name in tools if name != "alone"}


def daily(bench: Bench) -> list[Table]:
    rows: list[list[Cell]] = []
    for name, question in DAILY.items():
        ns = added(bench, question)
        rows.append([name, *(ns.get(tool, "") for tool in TOOLS)])
    return [Table("Nanoseconds of processor time that a question adds to a call", ["question", *TOOLS], rows)]


def calls_a_microsecond(bench: Bench, words: list[Word], threads: int) -> float:
    rate = float(run(*bench.under("count"), *words, "--", bench.own("side_by_side"), threads, CALLS["probe"]))
    expect(bench.calls("count"), threads * CALLS["probe"])
    return rate


def scaling(bench: Bench) -> Table:
    rows: list[list[Cell]] = []
    for name, by in (("group by an integer", "key"), ("group by a string", "name")):
        words: list[Word] = ["lookup(key:s64, name:str)", "--by", by]
        rates = in_turns(5, {str(threads): partial(calls_a_microsecond, bench, words, threads) for threads in (1, 2)})
        rows.append([name, max(rates["1"]), max(rates["2"]), max(rates["2"]) / max(rates["1"])])
    return Table("Calls a microsecond, with the same keys", ["question", "one thread", "two threads", "ratio"], rows)


def questions(bench: Bench) -> list[Table]:
    rows: list[list[Cell]] = []
    for name, question in FURTHER.items():
        ours, theirs = added(bench, question).values()
        rows.append([name, ours, theirs, theirs / ours if ours and theirs else None])
    title = "Nanoseconds of processor time that further questions add"
    return [Table(title, ["question", "probe", "bpftrace", "ratio"], rows), scaling(bench)]
