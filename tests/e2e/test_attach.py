"""probe -p: a running process is probed, and left as it was. ATTACH_CYCLES says how often redis is attached to."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import FIXTURES, PROBE, SUBJECT, Case, calls, probe, program, run, wait_until

# Each byte of input ends one call by its tail call, and starts the next.
TAIL_CALLER = r"""
#include <stdio.h>

#define PLAIN __attribute__((noipa))
PLAIN void *who_called(void) { return __builtin_return_address(0); }
PLAIN void *passes(const char *news) { puts(news); fflush(stdout); getchar(); return who_called(); }

int main(void)
{
    for (void *volatile first = NULL, *volatile last = NULL; !feof(stdin); first = first ? first : last)
        last = passes(last == first ? "ready" : "it saw a stub");
}
"""


def changed_functions(pid):
    """The process's functions that differ from their files, as FILE+OFFSET. Padding may keep a branch."""
    changed = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, offset, _, _, *name = line.split()
            if "x" not in access or len(name) != 1 or not name[0].startswith("/"):
                continue
            start, end = (int(number, 16) for number in span.split("-"))
            with open(name[0], "rb") as file:
                on_disk = os.pread(file.fileno(), end - start, int(offset, 16))
            in_memory = os.pread(memory.fileno(), len(on_disk), start)
            if in_memory != on_disk:
                functions = function_spans(name[0])
                for low, high in functions:
                    part = slice(low - int(offset, 16), high - int(offset, 16))
                    if part.start >= 0 and in_memory[part] != on_disk[part]:
                        changed.append(f"{name[0]}+{low:#x}")
    return changed


def function_spans(path):
    """From the unwind tables. In a position-independent file's text, addresses are offsets in the file."""
    lines = run(program("readelf"), "-wN", "--debug-dump=frames", path).stdout.splitlines()
    spans = [[int(end, 16) for end in line.split("pc=")[1].split("..")] for line in lines if " FDE " in line]
    assert spans
    return spans


def footprint(pid):
    return {name: sorted(os.listdir(f"/proc/{pid}/{name}")) for name in ("task", "fd")}


def has_channel(pid):
    return "probe-session" in Path(f"/proc/{pid}/maps").read_text()


def virtual_size(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[0])


class Attach(Case):
    def subject(self, *words, path=SUBJECT):
        process = self.start(path, *words)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def watch(self, process, *targets, mode="count"):
        """Starts counting, and returns once the probes are in."""
        watcher = self.start(PROBE, mode, *targets, "--format", "json", "-i", "0.02", "-p", process.pid)
        while not json.loads(watcher.stderr.readline())["functions"]:
            pass
        return watcher

    def finish(self, watcher):
        watcher.send_signal(signal.SIGINT)
        last = watcher.stderr.read().splitlines()[-1]
        self.assertEqual(watcher.wait(), 0, last)
        return calls(json.loads(last))

    def feed(self, process, text):
        process.stdin.write(text)
        process.stdin.flush()
        for _ in text + "f" * text.count("f"):
            self.assertEqual(process.stdout.readline(), "ready\n")

    def test_counts_are_exact_and_nothing_is_left(self):
        process = self.subject("read")
        before, sizes = footprint(process.pid), []
        for _ in range(5):
            watcher = self.watch(process, "work")
            self.assertIn("TracerPid:\t0", Path(f"/proc/{process.pid}/status").read_text())
            self.feed(process, "abc")
            self.assertEqual(self.finish(watcher), {"work": 3})
            self.assertEqual(footprint(process.pid), before)
            sizes.append(virtual_size(process.pid))
        self.assertEqual(sizes[-1], sizes[1])
        self.assertEqual(changed_functions(process.pid), [])
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_a_guard_goes_only_after_the_stubs(self):
        (self.folder / "main.c").write_text(TAIL_CALLER)
        built = run(program("gcc"), "-O2", "-pthread", "main.c", "-o", "main", cwd=self.folder)
        self.assertEqual(built.returncode, 0, built.stderr)
        process = self.subject(path=self.folder / "main")
        for beside in [], ["puts"]:
            # Stubs are taken back by the last session to end.
            others = [self.watch(process, name) for name in beside]
            watcher = self.watch(process, "passes", mode="latency")
            self.feed(process, "aa")
            self.finish(watcher)
            self.feed(process, "a")
            for other in others:
                self.finish(other)
            self.assertEqual(changed_functions(process.pid), [])

    def test_every_subcommand(self):
        process = self.subject("allocate", 1)
        ending = ["-p", process.pid, "-d", "0.1"]
        self.assertGreater(calls(self.report("latency", "work", *ending))["work"], 0)
        self.assertEqual(self.trace("work(n:s64) -> s64", *ending)[0]["retval"], 1)
        self.assertIn("allocate_for_good;work", self.output("stacks", "work", "--format", "folded", *ending))
        self.assertGreater(self.report("inject", "work", "--return", "1", *ending)["functions"][0]["injected"], 0)
        self.assertEqual(self.report("list", "work", "-p", process.pid)["functions"][0]["method"], "branch")
        self.assertEqual(probe("record", "work", "-o", self.folder / "recording", *ending).returncode, 0)
        self.assertIn("work", probe("report", self.folder / "recording").stdout)
        self.assertRegex(self.output("load", FIXTURES / "handlers.so", *ending), r"^malloc: [1-9]\d* calls")
        self.assertIsNone(process.poll())

    def test_a_second_load_is_refused(self):
        process = self.subject("read")
        self.start(PROBE, "load", FIXTURES / "handlers.so", "-p", process.pid)
        wait_until(lambda: "handlers.so" in Path(f"/proc/{process.pid}/maps").read_text())
        self.assert_fails(["load", FIXTURES / "handlers.so", "-p", process.pid], "another probe load")
        self.assertIn("handlers.so", Path(f"/proc/{process.pid}/maps").read_text())

    def test_a_thread_that_lives_in_malloc(self):
        for threads in (0, 0, 0, 2, 2):
            process = self.subject("allocate", threads)
            self.assertGreater(calls(self.report("count", "malloc", "-p", process.pid, "-d", "0.05"))["malloc"], 0)
            self.assertIsNone(process.poll())
            process.kill()

    def test_waits_are_neither_interrupted_nor_cut_short(self):
        process = self.subject("wait")
        self.report("count", "work", "-p", process.pid, "-d", "0.01")
        self.feed(process, "a")
        watcher = self.watch(process, "work")
        process.stdin.close()
        # The process's exit ends this one.
        watcher.stderr.read()
        self.assertEqual((watcher.wait(), process.wait()), (0, 0))

    def test_blocked_signals_stay_blocked_and_pending(self):
        process = self.subject("pending")
        status = Path(f"/proc/{process.pid}/status")

        def signals():
            return [line for line in status.read_text().splitlines() if line.startswith(("SigPnd", "ShdPnd", "SigBlk"))]

        before = signals()
        self.assertTrue(all(int(line.split()[1], 16) for line in before))
        self.report("count", "work", "-p", process.pid, "-d", "0.01")
        self.assertEqual(signals(), before)
        self.feed(process, "a")

    def test_two_commands_at_once_in_a_process_that_links_the_library(self):
        process = self.subject("read", path=FIXTURES / "subject-linked")
        first = self.watch(process, "work")
        self.feed(process, "a")
        second = self.watch(process, "work")
        self.feed(process, "bc")
        self.assertEqual(self.finish(first), {"work": 3})
        self.feed(process, "d")
        self.assertEqual(self.finish(second), {"work": 3})

    def test_a_killed_probe_is_cleaned_up_after_in_children_too(self):
        process = self.subject("read")
        before = footprint(process.pid)
        watcher = self.watch(process, "work", "libc:read")
        self.feed(process, "f")
        [child] = [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if parent_of(entry) == process.pid]
        self.addCleanup(os.kill, child, signal.SIGKILL)
        self.assertNotEqual(changed_functions(child), [])
        watcher.kill()
        wait_until(lambda: not has_channel(process.pid) and not has_channel(child))
        self.assertEqual((footprint(process.pid), len(footprint(child)["task"])), (before, 1))
        self.assertEqual(changed_functions(process.pid) + changed_functions(child), [])
        self.feed(process, "a")

    def test_a_replaced_library_is_resolved_from_memory(self):
        library = self.folder / "plugin.so"
        shutil.copy(FIXTURES / "libplugin1.so", library)
        process = self.subject("read", library)
        library.unlink()
        shutil.copy(FIXTURES / "handlers.so", library)
        watcher = self.watch(process, "plugin_work")
        self.feed(process, "ab")
        self.assertEqual(self.finish(watcher), {"plugin_work": 2})

    def assert_untouched(self, process, message):
        maps = Path(f"/proc/{process.pid}/maps")
        before = maps.read_text()
        self.assert_fails(["count", "work", "-p", process.pid], message)
        self.assertEqual(maps.read_text(), before)

    def test_refusals(self):
        gone = self.start(SUBJECT, "work")
        gone.wait()
        self.assert_fails(["count", "work", "-p", gone.pid], "no such process")
        self.assert_untouched(self.subject("traced"), "already traced")
        self.assert_untouched(self.subject(path=FIXTURES / "static"), "thread-local data")
        process = self.subject("read")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        self.assert_untouched(process, "stopped")
        process.send_signal(signal.SIGCONT)
        self.assert_fails(["count", "wrok", "-p", process.pid, "-d", "0.01"], "did you mean work")

    def test_a_seccomp_filter_is_obeyed_or_refused(self):
        process = self.subject("seccomp")
        status = Path("/proc/self/status").read_text()
        may_read_filters = int(status.split("CapEff:")[1].split()[0], 16) >> 21 & 1 and "Seccomp:\t0" in status
        if may_read_filters:
            watcher = self.watch(process, "work")
            self.feed(process, "ab")
            self.assertEqual(self.finish(watcher), {"work": 2})
        else:
            self.assert_untouched(process, "seccomp")
        self.feed(process, "a")

    def test_another_mount_namespace(self):
        script = f"mount -t tmpfs none {PROBE.parents[1]} && exec {SUBJECT} read"
        if run(program("unshare"), "-m", "true").returncode:
            self.skipTest("making a mount namespace takes privileges")
        process = self.subject("-m", "sh", "-c", script, path=program("unshare"))
        watcher = self.watch(process, "work")
        self.feed(process, "ab")
        self.assertEqual(self.finish(watcher), {"work": 2})

    def test_no_permission(self):
        if os.geteuid():
            self.skipTest("becoming another user takes root")
        process, copy = self.subject("read"), self.folder / "build"
        for part in ("cli/probe", "agent/libprobe-preload.so"):
            (copy / part).parent.mkdir(parents=True)
            shutil.copy(PROBE.parents[1] / part, copy / part)
        self.folder.chmod(0o755)
        result = run(copy / "cli/probe", "count", "work", "-p", process.pid, user=65534)
        self.assertEqual(result.returncode, 125)
        self.assertIn("no permission", result.stderr)

    def test_redis_under_load(self):
        socket = self.folder / "socket"
        options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", self.folder]
        server = self.start(program("redis-server"), *options, stdout=subprocess.DEVNULL)
        client = [program("redis-cli"), "-s", socket]
        wait_until(lambda: run(*client, "ping").stdout == "PONG\n")
        load = self.start(
            program("redis-benchmark"),
            "-s",
            socket,
            "-t",
            "set,get",
            "-c",
            "4",
            "-n",
            "2000",
            "-l",
            "-q",
            stdout=subprocess.DEVNULL,
        )
        seen = 0
        for cycle in range(int(os.environ.get("ATTACH_CYCLES", "100"))):
            target = "*" if cycle % 20 == 1 else "processCommand"
            report = self.report("latency" if cycle % 2 else "count", target, "-p", server.pid, "-d", "0.02")
            seen += calls(report).get("processCommand", 0)
        self.assertGreater(seen, 0)
        # redis-benchmark ends at the first request that fails.
        self.assertIsNone(load.poll())
        load.kill()
        self.assertIn("total_error_replies:0", run(*client, "info", "stats").stdout)
        self.assertEqual(changed_functions(server.pid), [])


def parent_of(entry):
    try:
        return int((entry / "stat").read_text().rsplit(")", 1)[1].split()[1])
    except OSError:
        return None
