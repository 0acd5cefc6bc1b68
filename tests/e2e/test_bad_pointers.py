"""Reads at a hit are plain loads, yet a bad pointer is null in any state of signals, and the program cannot tell."""

import json
import os
import re
import signal
from pathlib import Path

from harness import FIXTURES, PROBE, Case, calls, program, run, wait_until

POINTERS = FIXTURES / "pointers"
WORDS = ["follow(p:ptr, text:str=arg0)", "--show", "(u8)*p,(str)p"]
ENVIRONMENT = {**os.environ, "LIBRARY": str(FIXTURES / "own-instruction.so")}


class BadPointers(Case):
    def check_values(self, lines):
        """The fixture's calls come in pairs, of a good pointer and a bad one."""
        self.assertGreaterEqual(len(lines), 2)
        values = [(line["args"]["(u8)*p"], line["args"]["(str)p"]) for line in lines]
        self.assertEqual(values, [(ord("g"), "g"), (None, None)] * (len(lines) // 2))

    def probed(self, case, *options):
        """Returns the trace of a run that has gone just as it does alone."""
        alone = run(POINTERS, case, env=ENVIRONMENT)
        path = self.folder / "trace"
        words = ["trace", "-o", path, "--format=json", *WORDS, *options]
        probed = run(PROBE, *words, "--", POINTERS, case, env=ENVIRONMENT)
        self.assertEqual((probed.returncode, probed.stdout), (alone.returncode, alone.stdout), probed.stderr)
        return [json.loads(line) for line in path.read_text().splitlines()]

    def check(self, *cases, options=()):
        for case in cases:
            with self.subTest(case):
                self.check_values(self.probed(case, *options))

    def test_with_the_programs_own_actions(self):
        self.check("plain", "handled", "handled_on_stack", "handled_once", "ignored", "reset", "reset_by_syscall")

    def test_with_signals_blocked(self):
        self.check("blocked", "blocked_by_syscall", "blocked_by_instruction", "blocked_by_jump", "blocked_in_context")

    def test_with_masks_that_handlers_change(self):
        self.check("blocked_in_handler", "blocked_by_handler", "unblocked_while_waiting")

    def test_in_threads_and_children(self):
        self.check("blocked_in_new_thread", "unblocked_in_vfork_child", "handled_in_child", "inherited")

    def test_beside_traps(self):
        self.check("handled_once", "blocked", "blocked_in_handler", options=["--trap"])

    def test_in_a_truncated_file(self):
        self.check("truncated")

    def test_while_another_thread_unmaps_the_page(self):
        values = [line["args"]["(u8)*p"] for line in self.probed("racing")]
        self.assertEqual(values[::2], [ord("g")] * 20002)
        self.assertLessEqual(set(values[1::2]), {0, None})

    def test_in_libc_while_it_blocks_signals(self):
        """Each of libc's functions reads the bad page, once a first run has shown where that is."""
        good, bad = (line["args"]["p"] for line in self.probed("plain")[:2])
        test = f"(u8)*(ptr){good} == 'g' && (u8)*(ptr){bad} == 0"
        for case in ("spawned", "joined", "blocked"):
            report = self.report("count", "libc:*", "--if", test, "--", POINTERS, case)
            self.assertEqual(sum(calls(report).values()), 0)

    def test_as_a_markers_argument(self):
        lines = self.trace("usdt:pointers:marked", "--", POINTERS, "marked")
        self.assertEqual([line["args"]["arg0"] for line in lines], [ord("g"), None])

    def test_as_an_argument_past_the_end_of_the_stack(self):
        lines = self.trace("follow", "--show", "arg31", "--", POINTERS, "at_end_of_stack")
        self.assertEqual([line["args"]["arg31"] is None for line in lines], [False, False, True, False, False])

    def strace(self, case, *words):
        path = self.folder / "strace"
        run(PROBE, *words, "-o", self.folder / "output", "--", program("strace"), "-i", "-o", path, POINTERS, case)
        return path.read_text()

    def test_a_hit_makes_no_system_call(self):
        """A trace may wait for probe to empty its ring, and map a larger one."""
        for words, allowed, result in (
            (["count", WORDS[0], "--if", "text == 'good text' && (u8)*p == 'g'"], set(), r"\b1,?000\b"),
            (["trace", *WORDS], {"futex", "nanosleep", "mremap"}, r"(.*good text.*\n){1000}"),
        ):
            between = self.strace("many", *words).split("getppid")[1]
            self.assertLessEqual(set(re.findall(r"\] (\w+)\(", between)), allowed)
            self.assertRegex((self.folder / "output").read_text(), result)

    def test_a_crash_ends_with_its_own_signal(self):
        for case, ending in (("crash", "SIGSEGV, si_code=SEGV_ACCERR"), ("killed", "SIGBUS, si_code=SI_USER")):
            lines = self.strace(case, "trace", *WORDS).splitlines()
            signals = [line for line in lines if " --- SIG" in line]
            self.assertIn(ending, signals[-1])
            self.assertEqual(signals[-1], signals[-2], "the same pc and cause as when it was raised")
            self.assertIn(f"killed by {ending.partition(',')[0]}", lines[-1])

    def test_a_question_that_reads_nothing_catches_nothing(self):
        self.assertNotRegex(self.strace("plain", "count", "follow", "--if", "arg0 != 0"), r"rt_sigaction\(SIG\w+, \{")

    def test_in_a_running_process(self):
        process = self.start(POINTERS, "waiting")

        def state_after(command):
            print(command, file=process.stdin, flush=True)
            return [process.stdout.readline() for _ in range(3)]

        def catches_faults():
            return "SigCgt:\t0000000000000000" not in Path(f"/proc/{process.pid}/status").read_text()

        unblocked, blocked = state_after("u"), state_after("b")
        for _ in range(2):
            path = self.folder / "trace"
            session = self.start(PROBE, "trace", "-o", path, "--format=json", *WORDS, "-p", process.pid)
            wait_until(catches_faults)
            self.assertEqual([state_after(command) for command in "-ub"], [blocked, unblocked, blocked])
            session.send_signal(signal.SIGINT)
            self.assertEqual(session.wait(), 0)
            self.check_values([json.loads(line) for line in path.read_text().splitlines()])
            self.assertEqual([state_after(command) for command in "ub"], [unblocked, blocked])
            self.assertFalse(catches_faults())
