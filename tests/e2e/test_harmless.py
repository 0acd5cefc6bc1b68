"""What a process does while `probe -p` is in it works as it would alone, wherever that process lives."""

import os
import signal

from harness import FIXTURES, PROBE, probe, program, wait_until
from hosts import HOST, NOBODY, HostCase, children_of, is_probed


class Attached(HostCase):
    def assert_counted(self, process, orders, total, pid=None):
        watcher = self.watch("latency", "work", "-p", pid or process.pid)
        self.order(process, orders)
        self.assertEqual(self.whole(self.last_report(watcher)), total)
        self.order(process, "w")

    def test_no_thread_of_ours_is_noticed(self):
        process = self.ready(HOST, "obey")
        self.assert_counted(process, "ug", 2)
        self.order(process, "ug")
        watcher = self.watch("count", "work", "-p", process.pid)
        process.communicate("p")
        self.assertEqual((process.returncode, watcher.wait()), (0, 0))

    def test_an_exec_is_followed(self):
        process = self.ready(HOST, "obey")
        self.assert_counted(process, "wxwxw", 3)
        self.assertFalse(is_probed(process.pid))

    def test_a_sandbox_that_comes_while_we_are_there(self):
        self.need_to_run(HOST, "sandbox")
        process = self.ready(HOST, "obey")
        watcher = self.watch("latency", "work", "-p", process.pid)
        self.order(process, "sww")
        watcher.send_signal(signal.SIGINT)
        self.assertIn('"calls":3', [line for line in watcher.stderr if line.startswith("{")][-1])
        self.order(process, "w")

    def test_a_sandbox_that_leaves_no_way_in_is_refused(self):
        self.need_to_run(HOST, "sandbox")
        process = self.ready(HOST, "obey")
        self.order(process, "s")
        self.assert_fails(["count", "work", "-p", process.pid, "-d", "0.01"], "seccomp")
        self.order(process, "w")

    def test_several_pids_make_one_report(self):
        one, other = self.ready(HOST, "obey", 1), self.ready(HOST, "obey", 10)
        for pids in ([one.pid, other.pid], [f"{one.pid},{other.pid}"], [f"{one.pid} {other.pid}", "-p", one.pid]):
            watcher = self.watch("count", "work", "-p", *pids)
            self.order(one, "w")
            self.order(other, "ww")
            self.assertEqual(self.whole(self.last_report(watcher)), 21)

    def test_a_container(self):
        for options in (["--mount-proc"], []):
            with self.subTest(options):
                command = [*self.unshare("-Urmpinf", "--kill-child"), f"--root={self.folder / 'root'}", *options]
                if options:
                    self.container()
                process = self.ready(*command, "/host", "obey")
                self.assert_counted(process, "wxw" if options else "ww", 2, *children_of(process.pid))

    def test_a_chroot_as_another_user(self):
        self.need_root()
        process = self.ready(program("chroot"), f"--userspec={NOBODY}:{NOBODY}", self.container(), "/host", "obey")
        self.assert_counted(process, "ww", 2)

    def test_a_debug_file_is_read_only_if_the_process_could_read_it(self):
        self.need_root()
        host, debug = self.public_host(), self.folder / "host.debug"
        self.need_to_run(program("objcopy"), "--only-keep-debug", host, debug)
        self.need_to_run(program("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", host)
        process = self.ready(program("setpriv"), f"--reuid={NOBODY}", host, "obey")
        debug.chmod(0o600)
        self.assertEqual(probe("list", "work", "-p", process.pid).returncode, 125)
        debug.chmod(0o644)
        self.assert_counted(process, "w", 1)


class Printing(HostCase):
    LINES = "attached\nwork(0)\nwork(1)\ndetached\n"

    def test_handlers_print_to_the_output_of_a_command(self):
        self.assertEqual(self.output("load", FIXTURES / "printing.so", "--", HOST, "work", 2), self.LINES)
        self.assertEqual(probe("load", FIXTURES / "printing.so", "--", HOST, "work", 2).stderr, self.LINES)

    def test_nothing_that_they_print_is_lost(self):
        lines = self.output("load", FIXTURES / "printing.so", "--", HOST, "work", 200000).splitlines()
        self.assertEqual(lines[1:-1], [f"work({i})" for i in range(200000)])

    def test_handlers_print_to_a_file_under_p(self):
        process, path = self.ready(HOST, "obey", 2), self.folder / "printed"
        for _ in range(2):
            loader = self.start(PROBE, "load", FIXTURES / "printing.so", "-o", path, "-p", process.pid)
            wait_until(lambda: path.exists() and path.read_text())
            self.order(process, "w")
            loader.send_signal(signal.SIGINT)
            self.assertEqual((loader.wait(), path.read_text()), (0, self.LINES))
            os.unlink(path)
        self.assertEqual(process.communicate(), ("", ""))
