"""How many of real programs' functions take a branch, and not a trap."""

import json
import time
from collections import Counter

from common import Bench, Cell, NotRun, Table, Word, need, run
from programs import running


def methods(bench: Bench, *words: Word) -> Counter[str]:
    report = json.loads(run(bench.probe, "list", "--format", "json", *words))
    return Counter(function["method"] for function in report["functions"]) + Counter(
        row["reason"] for row in report["skipped"]
    )


def coverage(bench: Bench) -> list[Table]:
    server: list[Word] = ["redis-server", "--port", 0, "--unixsocket", bench.folder / "socket", "--save", ""]
    # Each waits for its input.
    modules: dict[str, tuple[str, list[Word]]] = {
        "libc": ("libc:*", server),
        "libstdc++": ("libstdc++:*", server),
        "libcrypto": ("libcrypto:*", ["openssl", "sha256"]),
        "sqlite3": ("*sqlite3:*", ["sqlite3"]),
        "redis-server": ("*", server),
        "grep": ("*", ["grep", "x"]),
        "git": ("*", ["git", "hash-object", "--stdin"]),
        "gawk": ("*", ["gawk", "1"]),
        "lua": ("*", ["lua5.4", "-e", "io.read()"]),
        "perl": ("*", ["perl", "-e", "<>"]),
        "python3": ("*", ["python3", "-c", "input()"]),
    }
    counts = {}
    missing: list[list[Cell]] = []
    for name, (target, (program, *arguments)) in modules.items():
        try:
            command = [need(str(program)), *arguments]
        except NotRun:
            missing.append([name, None, None, None])
            continue
        with running(*command) as process:
            time.sleep(0.3)
            counts[name] = (methods(bench, target, "--", *command), methods(bench, target, "-p", process.pid))
    totals = [sum((pair[when] for pair in counts.values()), Counter[str]()) for when in (0, 1)]
    counts["all"] = (totals[0], totals[1])
    rows: list[list[Cell]] = [
        [name, pair[0].total(), *(f"{count['branch'] / count.total():.2%}" if count else None for count in pair)]
        for name, pair in counts.items()
    ]
    rest: list[list[Cell]] = [
        ["no branch fits, so it takes a trap" if why == "trap" else why, totals[0][why], totals[1][why]]
        for why in totals[0] + totals[1]
        if why != "branch"
    ]
    return [
        Table("Functions that take a branch", ["module", "functions", "at start-up", "threaded"], missing + rows),
        Table("The rest", ["reason", "at start-up", "threaded"], rest),
    ]
