"""Programs that switch, copy or walk stacks with code of their own."""

import json
import platform
import sys
import unittest

from harness import FIXTURES, Case, probe


@unittest.skipUnless(platform.machine() == "x86_64", "the switch is in x86_64's assembly")
class OwnSwitch(Case):
    def test_latency_marks_calls_that_cross_and_not_recursion(self):
        words = ["request", "nested", "--", FIXTURES / "own-switch"]
        rows = {row["name"]: row for row in self.report("latency", *words)["functions"]}
        self.assertEqual((rows["request"]["calls"], rows["request"]["unseen_switches"]), (2, 1))
        self.assertNotIn("unseen_switches", rows["nested"])
        self.assertEqual(self.output("latency", *words).count("switched stacks unseen"), 1)

    def test_a_runtime_with_no_known_symbol_finds_its_return_address(self):
        report = self.report("latency", "collect", "--", FIXTURES / "own-walk")
        self.assertEqual((report["functions"][0]["calls"], report["missed"]), (1, 0))


class SharedStack(Case):
    PROGRAM = FIXTURES / "shared-stack"

    def test_calls_at_one_stack_pointer_are_marked_and_one_is_missed(self):
        for mode in "plain", "busy":
            with self.subTest(mode):
                report = self.report("latency", "serve", "--", self.PROGRAM, mode)
                self.assertEqual([row["name"] for row in report["inexact"]], ["serve"])
                self.assertEqual(report["missed"], 1)

    def test_coroutines_with_stacks_of_their_own_are_exact(self):
        report = self.report("latency", "serve", "--", self.PROGRAM, "apart")
        self.assertNotIn("inexact", report)
        self.assertEqual((report["functions"][0]["calls"], report["missed"]), (2, 0))

    def test_children_that_exec_on_their_parents_thread_are_no_coroutines(self):
        for call in "os.system('true')", "subprocess.run('true')":
            script = f"import os, subprocess; {call}; {call}; {call}"
            report = self.report("latency", "libc:execve", "--", sys.executable, "-ISc", script)
            self.assertNotIn("inexact", report, call)
            self.assertGreaterEqual(report["functions"][0]["unfinished"], 3)

    def test_calls_that_threads_end_in_are_no_coroutines(self):
        for more in [], ["libc:__call_tls_dtors"]:
            report = self.report("latency", "be_cancelled", *more, "--", FIXTURES / "portable-usual", *["cancel"] * 2)
            self.assertNotIn("inexact", report)
            self.assertEqual([row["unfinished"] for row in report["functions"] if row["name"] == "be_cancelled"], [2])

    def test_a_recording_keeps_the_mark(self):
        path = self.folder / "calls.rec"
        self.assertIn("serve may be inexact", probe("record", "serve", "-o", path, "--", self.PROGRAM).stderr)
        self.assertIn("serve may be inexact: a call was still open", probe("report", path).stderr)
        self.assertEqual(json.loads(probe("report", path, "--format", "json").stdout)["inexact"][0]["name"], "serve")
