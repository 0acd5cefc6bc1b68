"""Real programs, with the entry and return of every function probed, behave as they do without probes."""

import random
import re
import time
import unittest

import harness
from harness import FIXTURES, FULL, PYTHON, ROOT, WAYS, Comparison, Watch, build, need, run

WORKLOADS = ROOT / "tests/cross/workloads"
LIVE = [("light", "live"), ("full", "live")]


def text(lines):
    generator = random.Random(harness.SEED)
    words = ["".join(generator.choices("abcdefgh", k=generator.randint(1, 7))) for _ in range(500)]
    return "".join(" ".join(generator.choices(words, k=10)) + "\n" for _ in range(lines)).encode()


class Programs(Comparison):
    def test_bash(self):
        self.assert_same([need("bash"), FIXTURES / "shell.bash"], status=7)

    def test_coreutils(self):
        self.assert_same([need("bash"), FIXTURES / "coreutils.bash"])

    def test_git(self):
        need("git")
        self.assert_same([need("bash"), FIXTURES / "git.bash"])

    def test_perl(self):
        self.assert_same([need("perl"), WORKLOADS / "perl.pl"], stdin=text(500))

    def test_sqlite(self):
        self.assert_same([need("sqlite3")], stdin=(WORKLOADS / "sqlite.sql").read_bytes())

    def test_threaded_xz(self):
        command = [need("xz"), "-T3", "-1", "--block-size=65536"]
        self.assert_same(command, stdin=text(8000), watches=self.watches() + self.watches(LIVE))

    def test_cxx_compile(self):
        self.assert_same([need("g++"), "-O2" if FULL else "-O0", "-S", "-o", "-", FIXTURES / "throws.cc"])

    def test_node(self):
        self.assert_same([need("node"), "--expose-gc", FIXTURES / "node.js"], status=5)

    @unittest.skipUnless(FULL, "it is slow")
    def test_java(self):
        classes = harness.new_directory()
        self.assertEqual(run([need("javac"), "-d", classes, FIXTURES / "Collect.java"]).status, 0)
        self.assert_same([need("java"), "-Xmx16m", "-XX:-UsePerfData", "-cp", classes, "Collect"])


class Rust(Comparison):
    def test_panics_are_caught(self):
        self.assert_same([build("rustc", "panic.rs", "-O")], status=101)

    def test_names_match_demangled(self):
        calls = {"panic::shapes::descend": 10, "<panic::shapes::Guard as core::ops::drop::Drop>::drop": 10}
        for flags in [(), ("-Csymbol-mangling-version=v0",)]:
            program = build("rustc", "panic.rs", "-O", *flags)
            for target in [*calls, "*shapes::*[!>]"]:
                with self.subTest(target, flags=flags):
                    report = harness.count([target], [program])
                    self.assertEqual(report, {target: calls[target]} if target in calls else calls)


class Redis(Comparison):
    SCRIPT = "local ok, why = pcall(error, 'thrown') return {why, cjson.encode({math.sqrt(2)})}"

    def serve(self, wrap):
        """Returns what the server answers under load, and how it exits."""
        directory = harness.new_directory()
        socket = directory / "socket"
        server = [need("redis-server"), "--port", "0", "--unixsocket", socket, "--logfile", "log"]
        server += ["--io-threads", "2" if FULL else "1", "--enable-debug-command", "yes"]
        load = [need("redis-benchmark"), "-s", socket, "-c", "8", "-P", "8", "-n", "8000" if FULL else "1600", "-q"]

        def ask(*words):
            return run([need("redis-cli"), "-s", socket, *words]).stdout

        def wait_for(condition):
            deadline = time.monotonic() + harness.TIMEOUT
            while not condition():
                self.assertIsNone(process.poll(), "the server died")
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.02)

        with harness.started(wrap(server), cwd=directory) as process:
            wait_for(lambda: ask("ping") == "PONG\n")
            self.assertEqual(run([*load, "-t", "set,incr,lpush,sadd,hset,zadd"]).status, 0)
            answers = [ask("bgsave"), ask("eval", self.SCRIPT, "0"), ask("incrbyfloat", "float", "0.1")]
            wait_for(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"))
            answers += re.findall(r"rdb_last_bgsave_status:\w+", ask("info", "persistence"))
            answers += [ask("debug", "reload"), ask("debug", "digest"), ask("flushall", "async"), ask("shutdown")]
            return answers, harness.finish(process)

    def test_under_load(self):
        plain = self.serve(list)
        for watch in self.watches(WAYS + LIVE):
            with self.subTest(str(watch)):
                self.assertEqual(plain, self.serve(watch.wrap))
                self.assert_fired(watch, 1000)


class CPython(Comparison):
    """None of these uses the network. Children are probed too, unless a test clears their environment."""

    QUICK = ["test_cmath", "test_ctypes", "test_threadsignals", "test_popen"]
    LONG = """test_threading test_signal test_subprocess test_faulthandler test_fork1 test_wait4 test_math test_float
        test_exceptions test_generators test_gc test_re test_struct test_mmap test_zlib test_time test_posix
        test_threading_local test_queue test_resource test_select test_thread""".split()

    @staticmethod
    def verdicts(outcome):
        """Each test's name and verdict, without the timings around them."""
        lines = re.findall(r"^(?:test\w* \(.*|.* \.\.\. .*|ok|FAIL.*|ERROR.*|OK.*)$", outcome.stdout, re.MULTILINE)
        return outcome.status, "\n".join(re.sub(r"0x\w+|\d+(\.\d+)?", "N", line) for line in lines)

    def test_regression_tests(self):
        if run([need(PYTHON), "-c", "import test.test_math"]).status:
            self.skipTest("CPython's test suite is not installed")
        for name in self.QUICK + (self.LONG if FULL else []):
            with self.subTest(name):
                watch = Watch(*random.Random(harness.SEED + name).choice(WAYS))
                self.assert_same([PYTHON, "-m", "test", "-v", name], watches=[watch], view=self.verdicts)


if __name__ == "__main__":
    unittest.main()
