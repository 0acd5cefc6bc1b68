"""Holds the stacks of real programs against libunwind's. The long form compares millions, and prints how many."""

import re
import sys
import unittest
from pathlib import Path

import harness
from harness import FULL, PROBE, PYTHON, build, need, need_library, new_directory, run

SCALE = 150 if FULL else 1

# Its extension modules are loaded by dlopen().
SCRIPT = """
import decimal, json, re, sys, threading, zlib
def work():
    for i in range(int(sys.argv[1])):
        text = json.dumps({"n": [str(decimal.Decimal(i) ** 9), {"k": list(range(i % 30))}]})
        sorted(json.loads(zlib.decompress(zlib.compress(text.encode(), 1)))["n"][1]["k"], key=lambda n: str(-n))
        re.compile(f"(a|b{i})+").match("ab")
thread = threading.Thread(target=work)
thread.start(), work(), thread.join()
"""

QUERY = """
create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {})
    insert into t select i, hex(randomblob(i % 40)) from n;
create index by_b on t(b);
select count(*), max(length(g)) from (select group_concat(b) g from t group by a % 97 order by 1);
"""

PERL = "my %h; for (1..$ARGV[0]) { $h{$_} = [sort { $a cmp $b } split //, $_ x 5]; eval qq{sub { $_ }} }"


class AgainstLibunwind(unittest.TestCase):
    def compare(self, command, target):
        need_library("libunwind.so.8")
        core = harness.BUILD / "src/core"
        flags = ["-O2", "-shared", "-fPIC", f"-I{harness.ROOT}/include", f"-L{core}", f"-Wl,-rpath,{core}", "-lprobe"]
        report = new_directory() / "report"
        settings = [f"LD_PRELOAD={build('gcc', 'unwind_oracle.c', *flags)}", f"ORACLE_REPORT={report}"]
        outcome = run(["env", *settings, *([f"ORACLE_TARGET={target}"] if target else []), *command])
        self.assertEqual(outcome.status, 0, outcome.stderr)
        stacks, frames, differences = map(int, report.read_text().split())
        if FULL:
            print(f"{command[0]}, {target or 'sampled'}: {stacks} stacks, {frames} frames", file=sys.stderr)
        self.assertEqual(differences, 0, outcome.stderr)
        self.assertGreater(frames, 3 * stacks)
        self.assertGreater(stacks, 500 if target else 0)

    def check(self, command, target="libc:malloc"):
        self.compare(command, target)
        self.compare(command, None)

    def test_python(self):
        self.check([PYTHON, "-S", "-c", SCRIPT, str(100 * SCALE)])

    def test_sqlite(self):
        self.check([need("sqlite3"), ":memory:", QUERY.format(2000 * SCALE)])

    def test_perl(self):
        self.check([need("perl"), "-e", PERL, str(200 * SCALE)])

    @unittest.skipUnless(FULL, "it is slow")
    def test_clang(self):
        source = new_directory() / "source.cc"
        source.write_text("#include <map>\nint f(std::map<int, int> &map) { return map[1]++; }")
        self.check([need("clang++"), "-O1", "-c", str(source)])


class Java(unittest.TestCase):
    @unittest.skipUnless(FULL, "it is slow")
    def test_a_stack_has_the_methods_and_goes_on_to_the_launcher(self):
        folder = new_directory()
        (folder / "Main.java").write_text(
            """public class Main {
                static boolean inner() { return new java.io.File("/").canWrite(); }
                public static void main(String[] words) {
                    for (int i = 0; i < 50000; i++) inner();
                    System.out.println("/tmp/perf-" + ProcessHandle.current().pid() + ".map");
                }
            }"""
        )
        flags = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-Xbatch"]
        stacks = [PROBE, "stacks", "libc:access", "--format", "folded"]
        outcome = run([*stacks, "--", need("java"), *flags, "Main.java"], cwd=folder)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        Path(outcome.stdout.strip()).unlink()
        self.assertRegex(outcome.stderr, r"JavaMain;.*Interpreter;.*Main\.inner.*;access \d+\n")
        whole = re.findall(r"JavaMain;.*checkAccess.*;access (\d+)\n", outcome.stderr)
        self.assertGreaterEqual(sum(map(int, whole)), 50000)
