"""A task that runs on its parent's thread-local storage would corrupt open calls, so returns are missed, and marked."""

import json
import platform

from harness import FIXTURES, SOURCE, calls, program, run
from hosts import HostCase

SHARER = FIXTURES / "sharer"


class SharedStorage(HostCase):
    def check_marked(self, report):
        (note,) = report["unprobed"]
        self.assertIn("shares a thread's storage", note["reason"])
        self.assertEqual((report["missed"], calls(report).get("work", 0)), (2, 0))

    def attached(self, how, path=SHARER):
        process = self.ready(path, how)
        watcher = self.watch("latency", "work", "-p", process.pid)
        process.stdin.close()
        self.assertEqual(process.wait(), 0)
        return json.loads(watcher.stderr.read().splitlines()[-1])

    def test_one_that_was_there_before(self):
        for how in "thread", "process":
            self.check_marked(self.attached(how))

    def test_one_that_was_there_before_on_musl(self):
        path, compiler = self.folder / "sharer", program(f"{platform.machine()}-linux-musl-gcc")
        options = ["-O2", "-D_GNU_SOURCE", "-falign-functions=64"]  # room for branches, since it takes no trap
        options += [f"-I{SOURCE}/tests/support", f"-I{SOURCE}/src/arch/{platform.machine().removesuffix('le')}"]
        built = run(compiler, *options, "-o", path, SOURCE / "tests/fixtures/sharer.c")
        self.assertEqual(built.returncode, 0, built.stderr)
        for how in "thread", "process":
            self.check_marked(self.attached(how, path))
        self.assertEqual(self.whole(self.attached("pthread", path)), 2)

    def test_an_ordinary_thread_is_none(self):
        self.assertEqual(self.whole(self.attached("pthread")), 2)

    def test_one_that_a_system_call_instruction_makes(self):
        for how in "instruction", "untraced":
            self.check_marked(self.report("latency", "work", "--", SHARER, how, input=""))

    def test_one_in_a_static_program(self):
        self.check_marked(self.report("latency", "work", "--", FIXTURES / "sharer-static", "thread", input=""))
