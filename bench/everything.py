"""What it costs to probe every function of a program. Each times its own work, so start-up is left aside."""

from functools import partial

from common import Bench, Cell, NotRun, Table, Word, expect, in_turns, need, run
from micro import run_peer, uftrace_calls

SQL = """
create table t(id integer primary key, n, s);
with recursive c(i) as (select 1 union all select i + 1 from c where i < 60000)
insert into t select i, i * 7919 % 10007, printf('%x', i * 104729) from c;
create index by_s on t(s);
select count(*), sum(length(s)) from (select n, max(s) s from t group by n order by s);
"""
LUA = """
local start = os.clock()
local words, lengths = {}, {}
for i = 1, 30000 do words[i] = string.format("%x", i * 104729 % 1000003) end
table.sort(words, function(a, b) return a < b end)
for _, word in ipairs(words) do
    local key = word:sub(1, 2):upper()
    lengths[key] = (lengths[key] or 0) + #word
end
table.concat(words, " "):gsub("%d+", "#")
print(os.clock() - start)
"""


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


def lua(bench: Bench) -> list[Table]:
    def timed(*tool: Word) -> float:
        return float(run(*tool, need("lua5.4"), "-e", LUA))

    need("lua5.4")
    times = in_turns(30, {"unprobed": timed, "count": partial(timed, *bench.under("count", "*"), "--")})
    base, counted, calls = min(times["unprobed"]), min(times["count"]), bench.calls("count")
    expect(calls > 30000, True)
    row: list[Cell] = [base * 1e3, counted * 1e3, counted / base, calls, (counted - base) / calls * 1e9]
    columns = ["ms unprobed", "ms counted", "ratio", "calls seen", "ns added a call"]
    return [Table("lua with every function counted, start-up aside", columns, [row])]
