"""Calls that throw, jump, recurse, are suspended or are interrupted are timed, nested and counted rightly."""

import glob
import json
import os
import platform
import struct
import time
import unittest

from harness import FIXTURES, Case, calls, probe

LEAVING = FIXTURES / "leaving"
NAP_NS = 20_000_000
WAYS = [["throw"], ["jump"], ["throw", "in a thread"], ["jump", "in a thread"]]


def rows(report):
    return {function["name"]: function for function in report["functions"]}


def counts(report):
    return {name: (row["calls"], row["unfinished"]) for name, row in rows(report).items()}


class Unfinished(Case):
    def record(self, *words, **options):
        """Returns the recording's table, and the paths of its tree."""
        self.recording = self.folder / "recording"
        self.result = probe("record", "-o", self.recording, *words, **options)
        self.assertEqual(self.result.returncode, 0, self.result.stderr)
        folded = probe("report", self.recording, "--format", "folded").stdout
        paths = {line.rpartition(" ")[0] for line in folded.splitlines()}
        return json.loads(probe("report", self.recording, "--format", "json").stdout), paths

    def test_latency_times_calls_until_they_are_left(self):
        for way in WAYS:
            report = self.report("latency", "attempt", "outer", "inner", "slow", "--", LEAVING, *way)
            self.assertEqual(counts(report), {"attempt": (3, 0), "outer": (3, 3), "inner": (3, 3), "slow": (3, 0)})
            total = {name: row["total_ns"] for name, row in rows(report).items()}
            self.assertGreater(total["outer"], 0.29 * NAP_NS)
            self.assertLessEqual(total["outer"] + total["slow"], total["attempt"])
        self.assertIn("3 unfinished", self.output("latency", "outer", "--", LEAVING, "throw"))

    def test_a_jump_to_a_frame_that_once_jumped_is_no_switch_of_stacks(self):
        self.assertEqual(counts(self.report("latency", "inner", "--", LEAVING, "from-and-to")), {"inner": (1, 1)})

    def test_the_functions_that_make_a_jump_are_no_coroutines(self):
        for way in ["jump"], ["jump", "in a thread"]:
            self.assertNotIn("coroutines share", self.output("latency", "libc:*", "attempt", "--", LEAVING, *way), way)

    def test_a_thread_that_exits_leaves_its_calls(self):
        report = self.report("latency", "outer", "--", LEAVING, "exit-thread", "in a thread")
        self.assertEqual(counts(report), {"outer": (1, 1)})

    def test_calls_with_no_end_are_unfinished_and_untimed(self):
        for way, number in ("exit", 1), ("unseen", 3):
            row = rows(self.report("latency", "oute*", "--", LEAVING, way))["outer"]
            self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (0, number, number))

    def test_filters_see_calls_that_are_left(self):
        for way in WAYS:
            for mode in "count", "latency":
                report = self.report(mode, "outer", "--if", "duration > 1ms", "--", LEAVING, *way)
                self.assertEqual(calls(report), {"outer": 3})
        self.assertEqual(self.trace("outer", "--if", "retval == 0", "--", LEAVING, "throw"), [])
        stacks = self.output("stacks", "outer", "--if", "duration > 1ms", "--format", "folded", "--", LEAVING, "jump")
        self.assertRegex(stacks, r";attempt;outer 3\n$")

    def test_calls_that_a_filter_could_not_decide_on_are_counted(self):
        words = ["attempt", "outer", "--if", "duration > 1ms", "--", LEAVING]
        for mode in "count", "latency":
            self.assertEqual(self.report(mode, *words, "exit")["undecided"], 2)
            self.assertNotIn("undecided", self.report(mode, *words, "throw"))
        for mode in "trace", "stacks", "record":
            result = probe(mode, "-o", self.folder / mode, *words, "exit")
            self.assertIn("2 calls were never seen to end", result.stderr)

    def test_trace_shows_a_call_when_it_is_left(self):
        for way, leaver in ("throw", "__cxa_throw"), ("jump", "libc:longjmp"):
            lines = self.trace("outer", "slow", leaver, "--", LEAVING, way)
            self.assertEqual([line.get("unfinished") for line in lines], [True, True, None] * 3)
            self.assertTrue(all(line["duration_ns"] is not None for line in lines))
            self.assertIsNone(lines[1]["retval"])

    def test_the_next_call_is_not_within_one_that_was_left(self):
        for way in [*WAYS, ["unseen"]]:
            table, paths = self.record("attempt", "outer", "inner", "slow", "--", LEAVING, *way)
            self.assertEqual(paths | {"attempt;outer;inner"},
                             {"attempt", "attempt;outer", "attempt;outer;inner", "attempt;slow"})
            self.assertEqual(counts(table), {"attempt": (3, 0), "outer": (3, 3), "inner": (3, 3), "slow": (3, 0)})
        self.assertIn("outer  (3 unfinished)", probe("report", self.recording).stdout)

    def test_exceptions_still_work_with_the_unwinder_of_llvm(self):
        libraries = glob.glob("/usr/lib/llvm-*/lib/libunwind.so.1")
        if not libraries:
            self.skipTest("LLVM's libunwind is not installed")
        environment = {**os.environ, "LD_PRELOAD": libraries[0]}
        table, paths = self.record("outer", "slow", "--", LEAVING, "throw", env=environment)
        self.assertEqual(counts(table), {"outer": (3, 3), "slow": (3, 0)})
        self.assertIn("slow", paths)
        row = rows(self.report("latency", "outer", "--", LEAVING, "throw", env=environment))["outer"]
        self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (3, 3, 0))

    def test_a_fortified_jump_leaves_calls_too(self):
        for way in ["checked"], ["checked", "in a thread"]:
            row = rows(self.report("latency", "outer", "--", LEAVING, *way))["outer"]
            self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (3, 3, 0))

    def test_recursion_counts_once_in_a_total(self):
        for condition in [], ["--if", "duration > 1ms"]:
            start = time.monotonic_ns()
            row = rows(self.report("latency", "walk", *condition, "--", LEAVING, "recurse"))["walk"]
            self.assertLess(row["total_ns"], time.monotonic_ns() - start)
            self.assertEqual((row["calls"], row["total_ns"]), (50, row["max_ns"]))

    def test_a_filtered_recording_nests(self):
        table, paths = self.record("attempt", "outer", "slow", "--if", "duration > 1ms", "--", LEAVING, "throw")
        self.assertEqual(paths, {"attempt", "attempt;outer", "attempt;slow"})
        self.assertAlmostEqual(sum(row["self_ns"] for row in table["functions"]), rows(table)["attempt"]["total_ns"],
                               delta=3)

    def test_coroutines_have_their_own_trees(self):
        words = ["schedule", "slow", "request", "quick", "--", LEAVING, "coroutines"]
        table, paths = self.record(*words)
        self.assertEqual(paths | {"request;request;quick"},
                         {"schedule", "schedule;slow", "request", "request;request", "request;request;quick"})
        for report in table, self.report("latency", *words):
            self.assertEqual(counts(report), {"schedule": (1, 0), "slow": (3, 0), "request": (6, 0), "quick": (3, 0)})
            # Each of three lasts two naps, and lies within the scheduler but for its first nap.
            total = {name: row["total_ns"] for name, row in rows(report).items()}
            self.assertGreater(total["request"], 3 * 1.98 * NAP_NS)
            self.assertLess(total["request"], 3 * (total["schedule"] - 0.99 * NAP_NS))

    def test_switches_that_leave_no_event_lose_no_call_and_are_marked(self):
        """Three coroutines on neighbouring stacks start in turn, and end in the same order."""
        def block(kind, data):
            return struct.pack("<II", kind, len(data)) + data

        # Each event has its kind, 10 ticks, and a change of the stack pointer: -20 is 39, +40 is 80.
        events = bytes([2, 1, 1, 0, 20, 126, 0, 20, 39, 0, 20, 39, 1, 20, 80, 1, 20, 39, 1, 20, 39])
        path = self.folder / "recording"
        path.write_bytes(b"PROBEREC" + struct.pack("<IIQ", 2, 24, 10**6) + block(1, bytes(12) + b"m\0request\0")
                         + block(2, bytes(4) + events) + block(3, bytes(16)))
        result = probe("report", path, "--format", "json")
        table = json.loads(result.stdout)
        self.assertEqual((counts(table), table["unseen_switches"]), ({"request": (3, 0)}, 2))
        self.assertIn("wrong caller", result.stderr)

    def test_functions_of_one_name_keep_their_rows(self):
        self.record("put", "--", LEAVING, "nothing")
        for form in [], ["--format", "table"]:
            lines = [line.split() for line in probe("report", self.recording, *form).stdout.splitlines()[1:]]
            self.assertEqual(sorted(int(line[-3]) for line in lines), [3, 40])
            self.assertNotEqual(lines[0][-1], lines[1][-1])

    def test_calls_from_a_signal_handler_are_counted(self):
        output = self.folder / "counted"
        for mode in ["latency"], ["count", "--if", "tid > 0"], ["stacks", "--format", "folded"]:
            form = [] if mode[0] == "stacks" else ["--format", "json"]
            result = probe(*mode, *form, "-o", output, "quick", "on_tick", "--", LEAVING, "ticks")
            if form:
                counted = calls(json.loads(output.read_text()))["on_tick"]
            else:
                counted = sum(int(line.split()[-1]) for line in output.read_text().splitlines() if "on_tick " in line)
            self.assertEqual(counted, int(result.stdout), mode)
        table, _ = self.record("quick", "on_tick", "--", LEAVING, "ticks")
        self.assertEqual(counts(table)["on_tick"], (int(self.result.stdout), 0))

    def test_a_jump_out_of_a_hit_blinds_nothing(self):
        words = ["quick", "inner", "--", LEAVING, "timeouts"]
        for report in self.report("latency", *words), self.report("count", "--if", "tid > 0", *words):
            self.assertEqual((calls(report)["inner"], report["missed"]), (200, 0))
        table, paths = self.record("deeper", *words)
        self.assertEqual(counts(table)["inner"], (200, 0))
        self.assertLessEqual(paths, {"quick", "deeper", "deeper;inner"})

    @unittest.skipUnless(platform.machine() == "x86_64", "it takes the trap flag")
    def test_a_jump_out_of_a_hit_ends_the_call_and_its_callers(self):
        words = ["stepped", "step_through_call", "--", LEAVING, "steps"]
        for place in [], ["in a thread"]:
            result = probe("latency", "--format", "json", *words, 7, *place)
            self.assertNotIn("inexact", result.stderr)
            jumps, bodies = map(int, result.stdout.split())
            report = json.loads(result.stderr)
            self.assertEqual(counts(report)["step_through_call"], (jumps + 2, jumps))
            row = rows(report)["stepped"]
            self.assertEqual(rows(report)["step_through_call"]["untimed"], 0)
            self.assertTrue(bodies <= row["calls"] + row["untimed"] and row["calls"] <= jumps + 2, (row, jumps, bodies))
            # Only three of a call's instructions lie between the stores that open or close it.
            self.assertLess(row["untimed"], 10)
        table, _ = self.record(*words, 31)
        jumps, bodies = map(int, self.result.stdout.split())
        self.assertNotIn("inexact", self.result.stderr)
        self.assertEqual(counts(table)["step_through_call"], (jumps + 2, jumps))
        self.assertTrue(bodies <= calls(table)["stepped"] <= jumps + 2, (table, jumps, bodies))


if __name__ == "__main__":
    unittest.main()
