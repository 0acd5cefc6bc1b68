"""Who sent a signal or a question decides what `probe` does with it."""

import os
import signal
from pathlib import Path

from harness import FIXTURES, PROBE, probe, program, run, wait_until
from hosts import HOST, HostCase

# A pipe hears of every delivery, and the last signal ends the count.
COUNTER = """
import os, signal
reader, writer = os.pipe2(os.O_NONBLOCK)
os.set_blocking(reader, True)
signal.set_wakeup_fd(writer)
for number in (signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda *_: None)
print("ready", flush=True)
while True:
    print(signal.Signals(os.read(reader, 1)[0]).name, flush=True)
"""


def members_of_session(leader):
    def session_of(pid):
        try:
            return os.getsid(pid)
        except OSError:
            return None

    return [pid for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")) if session_of(pid) == leader]


class Signals(HostCase):
    def setUp(self):
        super().setUp()
        command = [program("python3"), "-S", "-c", COUNTER]
        self.process = self.ready(PROBE, "count", "libc:getppid", "--", *command, start_new_session=True)
        self.addCleanup(os.killpg, self.process.pid, signal.SIGKILL)
        wait_until(lambda: len(members_of_session(self.process.pid)) == 4)

    def assert_one_came(self):
        self.assertEqual(self.process.stdout.readline(), "SIGUSR1\n")
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGUSR2)
        self.assertEqual(self.process.stdout.readline(), "SIGUSR2\n")

    def test_one_for_the_group_comes_once(self):
        for _ in range(2):
            # While probe is stopped, a second one could not merge with the first.
            self.process.send_signal(signal.SIGSTOP)
            os.waitpid(self.process.pid, os.WUNTRACED)
            os.killpg(self.process.pid, signal.SIGUSR1)
            self.assert_one_came()
            self.process.send_signal(signal.SIGUSR1)
            self.assert_one_came()

    def test_one_for_every_process_of_probe_is_passed_on(self):
        ours = [pid for pid in members_of_session(self.process.pid) if Path(f"/proc/{pid}/exe").resolve() == PROBE]
        for pid in sorted(ours, key=lambda pid: pid == self.process.pid):
            os.kill(pid, signal.SIGUSR1)
        self.assert_one_came()


class FirstProcess(HostCase):
    def test_it_does_not_wait_for_its_own_helpers(self):
        container = self.unshare("-Urpf", "--mount-proc")
        result = run(*container, PROBE, "count", "work", "--", HOST, "work", 3)
        self.assertRegex(result.stderr, r"^ +calls.*\n +3  host:work\n$")


class Questions(HostCase):
    def test_a_worker_cannot_have_a_file_opened_in_its_masters_name(self):
        self.need_root()
        private = self.folder / "private"
        private.write_text("for root alone")
        result = probe("count", "work", "--", FIXTURES / "impostor", private)
        self.assertEqual((result.returncode, result.stdout), (0, "0\n"), result.stderr)
