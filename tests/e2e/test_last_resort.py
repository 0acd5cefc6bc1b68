"""A site that no branch fits in gets a trap, unless the program could die of it."""

import platform
import sys
import unittest

from harness import FIXTURES, SOURCE, Case, calls, program, run


@unittest.skipUnless(platform.machine() == "x86_64", "elsewhere a branch always fits")
class LastResort(Case):
    def test_a_trap_serves(self):
        self.assertEqual(calls(self.report("count", "cramped", "--", FIXTURES / "libc-mask")), {"cramped": 1})

    def test_exec_is_followed_beside_a_trap(self):
        report = self.report("count", "--trap", "libc:getppid", "cramped", "--", "env", FIXTURES / "libc-mask")
        self.assertEqual((calls(report)["cramped"], report["unprobed"], report.get("hazards")), (1, [], None))

    def test_a_blocked_sigtrap_is_inherited_beside_a_trap(self):
        command = ["env", "--block-signal=TRAP", "grep", "-q", "^SigBlk:.*10$", "/proc/self/status"]
        self.report("count", "--trap", "libc:gnu_get_libc_release", "--", *command)

    def test_an_ignored_sigtrap_that_an_exec_loses_is_marked(self):
        script = """if True:
            import os, signal, threading, time
            signal.signal(signal.SIGTRAP, signal.SIG_IGN)
            threading.Thread(target=time.sleep, args=(60,)).start()
            os.execvp("true", ["true"])
        """
        report = self.report("count", "--trap", "libc:gnu_get_libc_release", "--", sys.executable, "-Sc", script)
        self.assertIn("beside other threads", report["hazards"][0]["reason"])

    def test_not_where_the_program_may_block_it_past_libc(self):
        report = self.report("count", "crampe*", "roomy", "--", FIXTURES / "own-mask")
        self.assertEqual(calls(report), {"roomy": 1})
        (skipped,) = report["skipped"]
        self.assertIn("no branch fits", skipped["reason"])

    def test_list_says_the_same(self):
        (skipped,) = self.report("list", "crampe*", "roomy", "--", FIXTURES / "own-mask")["skipped"]
        self.assertIn("no branch fits", skipped["reason"])

    def with_late_library(self, target, library):
        host, late = self.folder / "host", self.folder / "late.so"
        for words in ["-fno-pie", "-no-pie", "-o", host], ["-shared", "-fPIC", library, "-o", late]:
            built = run(program("cc"), SOURCE / "tests/fixtures/late_library.c", *words)
            self.assertEqual(built.returncode, 0, built.stderr)
        return self.report("count", target, "--", host, late)

    def test_a_trap_goes_when_a_library_comes_that_blocks_it(self):
        for target in "cramped", "crampe*":
            report = self.with_late_library(target, "-DBLOCKS_SIGNALS")
            self.assertEqual(calls(report), {"cramped": 1})
            self.assertIn("its trap was removed", report["skipped"][0]["reason"])

    def test_a_late_library_that_moves_the_break_is_told_of_if_a_hop_is_in_its_way(self):
        (note,) = self.with_late_library("punned", "-DMOVES_BREAK")["hazards"]
        self.assertIn("sbrk", note["reason"])
        self.assertNotIn("hazards", self.with_late_library("libc:dlopen", "-DMOVES_BREAK"))
