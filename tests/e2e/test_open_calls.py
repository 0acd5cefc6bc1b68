"""Calls that are open when probe -p leaves get their return addresses back, wherever the ISA keeps them."""

import json
import signal

from harness import FIXTURES, PROBE, Case, calls
from test_attach import changed_functions


class OpenCalls(Case):
    def answer(self, process, line):
        process.stdin.write(line + "\n")
        process.stdin.flush()
        return process.stdout.readline()

    def throw_after_detach(self, path):
        process = self.start(path)
        self.assertEqual(process.stdout.readline(), "ready\n")
        watcher = self.start(PROBE, "latency", "*_frame", "--format", "json", "-i", "0.02", "-p", process.pid)
        json.loads(watcher.stderr.readline())
        for _ in range(3):
            self.assertEqual(self.answer(process, "r"), "ready\n")
        watcher.send_signal(signal.SIGINT)
        last = watcher.stderr.read().splitlines()[-1]
        self.assertEqual(watcher.wait(), 0, last)
        self.assertEqual(calls(json.loads(last)).keys(), {"small_frame", "large_frame"})
        self.assertEqual(changed_functions(process.pid), [])
        self.assertEqual(self.answer(process, "t"), "caught\n")

    def test_an_exception_crosses_them(self):
        self.throw_after_detach(FIXTURES / "thrower")

    def test_an_exception_crosses_signed_return_addresses(self):
        if not (FIXTURES / "thrower-signing").exists():
            self.skipTest("this ISA signs none")
        self.throw_after_detach(FIXTURES / "thrower-signing")
