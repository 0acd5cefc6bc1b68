"""Every child is followed, or is named in the report with the reason."""

import json
import os
import shutil
import signal
import time

from harness import PROBE, SHIM, SUBJECT, calls, probe, program, run, wait_until
from hosts import HOST, MODES, NOBODY, HostCase, children_of, is_probed


class Children(HostCase):
    def assert_followed(self, *words, total=100):
        for mode in ("count", "trace"):
            self.assertEqual(self.calls_seen(mode, "--", *words), total, mode)

    def test_a_cleaned_environment(self):
        self.assert_followed(program("env"), "-i", HOST, "work", 100)

    def test_a_subprocess_with_its_own_environment_and_no_descriptors(self):
        script = f"import subprocess; subprocess.run(['{HOST}', 'work', '100'], env={{}}, close_fds=True)"
        self.assert_followed(program("python3"), "-Sc", script)

    def test_its_own_preload(self):
        self.assert_followed(program("env"), "LD_PRELOAD=libm.so.6", HOST, "work", 100)

    def test_another_user(self):
        self.need_root()
        command = [program("runuser"), "-u", "nobody", "--", self.public_host(), "work", 100]
        self.need_to_run(*command)
        self.assert_followed(*command)

    def test_namespaces(self):
        for options in (["-U"], ["-Ur"], ["-Urpf", "--mount-proc"], ["-Urmin"], ["-pf"]):
            with self.subTest(options):
                self.assert_followed(*self.unshare(*options), HOST, "work", 100)

    def test_two_pid_namespaces_whose_pids_are_alike(self):
        one = " ".join(map(str, [*self.unshare("-Urpf"), HOST, "clones", 200000]))
        self.assertEqual(self.calls_seen("count", "--", program("sh"), "-c", f"{one} & {one}; wait"), 2000000)

    def test_a_container_with_its_own_proc(self):
        command = self.unshare("-Urmpif")
        self.assert_followed(*command, f"--root={self.container()}", "--mount-proc", "/host", "work", 100)

    def test_a_root_with_no_proc(self):
        command = [*self.unshare("-Ur"), f"--root={self.container()}", "/host", "work", 100]
        report = self.report("count", "work", "libc:getppid", "--", *command)
        self.assertEqual([entry["program"] for entry in report["unprobed"]], ["/host"])

    def test_every_way_to_fork(self):
        for mode in MODES:
            times = 1000000 if mode == "count" else 5000
            self.assertEqual(self.calls_seen(mode, "--", HOST, "clones", times), 5 * times, mode)

    def assert_named_and_unharmed(self, path, reason, *arguments):
        command = [program("sh"), "-c", f'{HOST} work 1; "$@"; echo $?', "sh", path, *arguments]
        alone = run(*command)
        for form in ("text", "json"):
            result = probe("count", "work", "--format", form, "-o", self.folder / form, "--", *command)
            self.assertEqual((result.stdout, result.stderr), (alone.stdout, alone.stderr))
        (entry,) = json.loads((self.folder / "json").read_text())["unprobed"]
        self.assertEqual(entry["program"], str(path))
        self.assertIn(reason, entry["reason"])
        self.assertIn(entry["reason"], (self.folder / "text").read_text())

    def test_a_32_bit_child_is_named(self):
        source = "_start: mov $1, %eax; mov $0, %ebx; int $0x80; .globl _start"
        path = self.folder / "child"
        self.need_to_run(program("cc"), "-m32", "-nostdlib", "-static", "-xassembler", "-", "-o", path, input=source)
        self.need_to_run(program("env"), path)
        self.assert_named_and_unharmed(path, "word size")

    def test_a_set_user_id_child_is_named(self):
        self.need_root()
        path = shutil.copy(program("env"), self.folder)
        os.chown(path, NOBODY, NOBODY)
        os.chmod(path, 0o4755)
        self.assert_named_and_unharmed(path, "set-user-ID")


class Crowds(HostCase):
    def test_ten_thousand_live_threads(self):
        self.need_to_run(HOST, "threads", 10000)
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", HOST, "threads", 10000), 20000, mode)

    def test_children_that_nobody_reaps(self):
        for mode in ("latency", "record"):
            self.assertEqual(self.calls_seen(mode, "--", HOST, "zombies", 1500), 1500, mode)

    def test_many_short_programs(self):
        script = f"for i in $(seq 200); do {HOST} work 3 & done; wait"
        self.assertEqual(self.calls_seen("count", "--", program("sh"), "-c", script), 600)

    def test_a_slow_reader_loses_no_lines(self):
        tracer = self.start(PROBE, "trace", "work", "--", HOST, "work", 200000)
        tracer.stderr.readline()
        time.sleep(2.5)  # longer than the agent waits for a probe that shows no life
        self.assertEqual(sum("work(" in line for line in tracer.stderr), 200000 - 1)


class Endings(HostCase):
    def counter(self, *words):
        return self.ready(PROBE, "count", "work", "--format", "json", "-o", self.folder / "output", *words)

    def counted(self):
        return calls(json.loads((self.folder / "output").read_text()))["work"]

    def test_a_daemon_is_followed_until_it_ends(self):
        counter = self.counter("--", HOST, "daemon", 5)
        self.assertIn("--wait", counter.stderr.readline())
        self.order(counter, "ww")
        counter.stdin.close()
        self.assertEqual((counter.wait(), self.counted()), (0, 10))

    def test_wait_sets_a_limit_and_the_daemon_goes_on(self):
        counter = self.counter("--wait=0.2", "--", HOST, "daemon", 5)
        self.assertEqual((counter.wait(), self.counted()), (0, 0))
        self.assertIn("left processes running", counter.stderr.readline())
        self.order(counter, "wxw")

    def test_a_duration_reports_and_lets_the_command_go_on(self):
        counter = self.counter("-d", "0.2", "--", HOST, "obey")
        (child,) = children_of(counter.pid)[:1]
        wait_until(lambda: not is_probed(child))
        self.order(counter, "wxw")
        self.assertEqual(self.counted(), 0)
        self.assertFalse(is_probed(child))
        os.kill(child, signal.SIGTERM)
        self.assertEqual(counter.wait(), 128 + signal.SIGTERM)

    def test_nothing_is_injected_once_probe_is_gone(self):
        script = "import os, sys\nprint('ready', flush=True)\nfor _ in sys.stdin: print(os.getuid(), flush=True)"
        command = [program("python3"), "-Sc", script]
        injector = self.ready(PROBE, "inject", "libc:getuid", "--return", "4321", "--", *command)

        def answer():
            print(file=injector.stdin, flush=True)
            return int(injector.stdout.readline())

        self.assertEqual(answer(), 4321)
        injector.kill()
        injector.wait()
        self.assertEqual(answer(), os.getuid())


class ShimAlone(HostCase):
    def shim(self, mode):
        self.path = self.folder / mode
        return {**os.environ, "LD_PRELOAD": str(SHIM), "PROBE": f"{mode} work --format json -o {self.path}"}

    def assert_reported(self, mode, total):
        def seen():
            lines = self.path.read_text().split("\n")[:-1]
            return len(lines) if mode == "trace" else lines and calls(json.loads(lines[0]))["work"]

        wait_until(seen)
        wait_until(lambda: seen() == total)

    def test_a_crash_or_a_signal_loses_nothing(self):
        for mode in ("count", "latency", "trace"):
            for number in (signal.SIGSEGV, signal.SIGTERM, signal.SIGKILL):
                result = run(SUBJECT, "end", int(number), env=self.shim(mode), cwd=self.folder)
                self.assertEqual(result.returncode, -number)
                self.assert_reported(mode, 1)
                self.path.unlink()

    def test_it_finds_the_command_through_a_link(self):
        link = self.folder / "link.so"
        link.symlink_to(SHIM)
        self.assertEqual(run(SUBJECT, "work", 1, env={**self.shim("count"), "LD_PRELOAD": str(link)}).returncode, 0)
        self.assert_reported("count", 1)

    def test_a_signal_to_the_whole_group_loses_nothing(self):
        process = self.ready(HOST, "obey", 3, env=self.shim("count"), start_new_session=True)
        self.order(process, "ww")
        os.killpg(process.pid, signal.SIGTERM)
        self.assert_reported("count", 6)

    def test_an_exec_with_no_environment_loses_nothing(self):
        for mode in ("count", "trace"):
            process = self.ready(HOST, "obey", 3, env=self.shim(mode))
            self.order(process, "wxw")
            process.communicate()
            self.assert_reported(mode, 6)
