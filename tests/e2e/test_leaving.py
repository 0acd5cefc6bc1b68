"""After `probe -p` the agent is gone from the process, unless something still leads into it."""

import os
import re
import signal
import struct
from pathlib import Path

from harness import FIXTURES, PROBE, calls, program, run, wait_until
from hosts import HostCase, memory_kb
from test_attach import changed_functions, function_spans

RESIDENT = FIXTURES / "resident"
CAP_SYS_ADMIN = 21
ELF_ENTRY = 24  # where the header has it


def map_lines(pid):
    return Path(f"/proc/{pid}/maps").read_text().splitlines()


def own_code(pid):
    """Executable memory that comes from no file of the program's."""
    lines = (line.split() for line in map_lines(pid))
    return [words for words in lines if "x" in words[1] and (len(words) == 5 or words[-1] == "(deleted)")]


def load_address(pid):
    return min(int(line.split("-")[0], 16) for line in map_lines(pid) if line.endswith(str(RESIDENT)))


def program_text(pid):
    """The bytes of each of the program's own functions."""
    base = load_address(pid)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return [os.pread(memory.fileno(), high - low, base + low) for low, high in function_spans(RESIDENT)]


def all_asleep(pid):
    tasks = Path(f"/proc/{pid}/task")
    return all("State:\tS" in (tasks / tid / "status").read_text() for tid in os.listdir(tasks))


class Leaving(HostCase):
    def session(self, process, orders, *targets):
        watcher = self.watch("latency", *targets, "-p", process.pid)
        self.order(process, orders)
        wait_until(lambda: all_asleep(process.pid))
        return watcher

    def assert_gone(self, process):
        self.assertEqual((own_code(process.pid), changed_functions(process.pid)), ([], []))

    def assert_as_before(self, process, before):
        after = memory_kb(process.pid)
        self.assertEqual(after["VmSize"], before["VmSize"])
        self.assertLess(after["RssAnon"] - before["RssAnon"], 1024)

    def test_calls_that_wait_get_their_return_addresses_back(self):
        process = self.ready(RESIDENT)
        self.last_report(watcher := self.session(process, "lf", "wait_in_*"))
        self.assertNotIn("agent stays", watcher.last_notes)
        self.assert_gone(process)
        self.order(process, "e")

    def test_nothing_stays_of_thousands_of_functions(self):
        process = self.ready(RESIDENT)
        before = memory_kb(process.pid)
        self.last_report(self.session(process, "w", "libc:*"))
        self.assert_gone(process)
        self.assert_as_before(process, before)
        self.order(process, "w")

    def test_nothing_stays_when_probe_is_killed(self):
        process = self.ready(RESIDENT)
        self.order(process, "le")
        self.session(process, "l", "wait_in_leaf", "work").kill()
        wait_until(lambda: not own_code(process.pid))
        self.assert_gone(process)
        self.order(process, "e")

    def test_threads_and_the_stacks_that_libc_keeps_serve_the_next_session(self):
        process = self.ready(RESIDENT)
        for orders, total in (("m", 150), ("eme", 450), ("me", 300)):
            self.assertEqual(calls(self.last_report(self.session(process, orders, "work")))["work"], total)
            self.assert_gone(process)

    def test_a_process_that_lives_in_a_signal_handler(self):
        process = self.ready(RESIDENT)
        self.order(process, "h")
        self.assertEqual(calls(self.last_report(self.session(process, "ww", "work", "libc:raise")))["work"], 2)
        self.assert_gone(process)
        self.order(process, "qw")

    def test_it_stays_for_a_handler_that_runs_through_a_relay(self):
        process = self.ready(RESIDENT)
        watcher = self.watch("count", "libc:puts(text:str)", "--if", 'text == "ready"', "-p", process.pid)
        self.order(process, "hw")
        self.assertEqual(sum(calls(self.last_report(watcher)).values()), 2)
        self.assertEqual(changed_functions(process.pid), [])
        self.assertNotEqual(own_code(process.pid), [])
        self.order(process, "qw")

    def test_an_image_that_was_left_behind_never_runs_again(self):
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        if int(status["Seccomp"]) or not int(status["CapEff"], 16) >> CAP_SYS_ADMIN & 1:
            self.skipTest("reading a seccomp filter takes CAP_SYS_ADMIN, and no filter of one's own")
        process = self.ready(RESIDENT)
        watcher = self.session(process, "uw", "work")
        self.assertEqual(calls(self.last_report(watcher)), {"work": 1})
        self.assertEqual(len(own_code(process.pid)), 1)
        self.assertEqual(calls(self.last_report(self.session(process, "ww", "work"))), {"work": 2})
        self.order(process, "w")

    def test_it_stays_for_a_coroutine_that_will_return_into_it(self):
        process = self.ready(RESIDENT)
        self.last_report(watcher := self.session(process, "c", "yield"))
        self.assertIn(f"process {process.pid}, but the idle agent stays", watcher.last_notes)
        self.assertNotEqual(own_code(process.pid), [])
        self.order(process, "rw")
        self.assertEqual(calls(self.last_report(self.session(process, "w", "work"))), {"work": 1})

    def stays_for_word(self, past_entry):
        """Whether the agent stays while a variable of the program's holds an address near its entry point."""
        process = self.ready(RESIDENT)
        watcher = self.session(process, "w", "work")
        symbols = run(program("readelf"), "-sW", RESIDENT).stdout
        variable = load_address(process.pid) + int(re.search(r"(\w+) +\d+ OBJECT .* saved_stack", symbols)[1], 16)
        with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
            starts = [int(words[0].split("-")[0], 16) for words in own_code(process.pid)]
            [agent] = [start for start in starts if os.pread(memory.fileno(), 4, start) == b"\x7fELF"]
            [entry] = struct.unpack("Q", os.pread(memory.fileno(), 8, agent + ELF_ENTRY))
            os.pwrite(memory.fileno(), struct.pack("Q", agent + entry + past_entry), variable)
        self.last_report(watcher)
        return own_code(process.pid) != []

    def test_it_stays_for_a_pointer_to_a_function_but_not_for_a_chance_address(self):
        self.assertEqual([self.stays_for_word(0), self.stays_for_word(1)], [True, False])

    def test_handlers_that_end_under_another_session_leave_no_jump(self):
        process, printed = self.ready(RESIDENT), self.folder / "printed"
        before = program_text(process.pid)
        loader = self.start(PROBE, "load", FIXTURES / "printing.so", "-o", printed, "-p", process.pid)
        wait_until(lambda: printed.exists() and printed.read_text())
        watcher = self.session(process, "w", "work")
        loader.send_signal(signal.SIGINT)
        self.assertEqual(loader.wait(), 0)
        self.order(process, "w")
        self.assertEqual(calls(self.last_report(watcher)), {"work": 2})
        self.assertEqual(program_text(process.pid), before)
        self.order(process, "w")
