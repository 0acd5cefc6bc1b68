"""A read does not wait for a page that the program fills on demand, however it came by its userfaultfd."""

import json

from harness import FIXTURES, calls
from hosts import HostCase

LAZY, OWN, STATIC = FIXTURES / "lazy", FIXTURES / "lazy-own", FIXTURES / "lazy-static"
WORDS = ["follow(p:ptr)", "--if", "(u8)*p == 7"]


class LazyPages(HostCase):
    def test_one_that_it_gets_past_syscall(self):
        for command in (LAZY, "device"), (OWN, "device"), (OWN, "syscall"), (STATIC, "device"):
            with self.subTest(command):
                self.need_to_run(*command, "late", input="")
                self.assertEqual(calls(self.report("count", *WORDS, "--", *command, "late", input="")), {"follow": 2})

    def test_one_that_it_had_before(self):
        for when in "early", "late", "given_away":
            self.need_to_run(LAZY, "syscall", when, input="")
            process = self.ready(LAZY, "syscall", when)
            watcher = self.watch("count", *WORDS, "-p", process.pid)
            process.communicate("\n")
            self.assertEqual(process.returncode, 0, when)
            self.assertEqual(calls(json.loads(watcher.stderr.read().splitlines()[-1])), {"follow": 2})
