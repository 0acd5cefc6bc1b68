"""What the tests of the agent share: the fixture `host`, other users, and looking at a process from outside."""

import json
import os
import shutil
import signal
from pathlib import Path

from harness import FIXTURES, PROBE, Case, calls, program, run

HOST = FIXTURES / "host"
NOBODY = 65534
UNSUPPORTED = 77
MODES = ("count", "latency", "trace", "stacks", "record")


def status_kb(text, name):
    return int(text.split(f"{name}:")[1].split()[0])


def memory_kb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return {name: status_kb(status, name) for name in ("VmSize", "RssAnon", "RssShmem")}


def is_probed(pid):
    return "probe-session" in Path(f"/proc/{pid}/maps").read_text()


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class HostCase(Case):
    def need_root(self):
        if os.geteuid():
            self.skipTest("it takes root")

    def need_to_run(self, *words, **options):
        """Skips the test where the command fails even without probe."""
        if run(*words, **options).returncode:
            self.skipTest(f"{' '.join(map(str, words))} cannot run here")

    def unshare(self, *options):
        self.need_to_run(program("unshare"), *options, "true")
        return [program("unshare"), *options]

    def public_host(self):
        """A copy that any user can run."""
        self.folder.chmod(0o755)
        return shutil.copy(HOST, self.folder)

    def container(self):
        """A root that holds only /host, its libraries and an empty /proc."""
        root = self.folder / "root"
        (root / "proc").mkdir(parents=True)
        shutil.copy(HOST, root)
        for word in run(program("ldd"), HOST).stdout.split():
            if word.startswith("/"):
                (root / word[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(word, root / word[1:])
        return root

    def calls_seen(self, mode, *words, **options):
        """How many calls of work() a subcommand shows."""
        if mode == "trace":
            return len(self.trace("work", *words, **options))
        if mode == "stacks":
            lines = self.output(mode, "work", "--format", "folded", *words, **options).splitlines()
            return sum(int(line.split()[-1]) for line in lines)
        if mode == "record":
            self.assertEqual(run(PROBE, mode, "work", "-o", self.folder / "calls", *words, **options).returncode, 0)
            return self.whole(json.loads(run(PROBE, "report", self.folder / "calls", "--format", "json").stdout))
        return self.whole(self.report(mode, "work", *words, **options))

    def whole(self, report, name="work"):
        """The calls in a report that says that nothing was left out."""
        self.assertEqual((report["missed"], report["dropped"], report.get("unprobed", [])), (0, 0, []))
        return calls(report).get(name, 0)

    def ready(self, *words, **options):
        process = self.start(*words, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def order(self, process, orders):
        for order in orders:
            process.stdin.write(order)
            process.stdin.flush()
            self.assertEqual(process.stdout.readline(), "ready\n", order)

    def watch(self, mode, *words):
        """Starts a subcommand on running processes, and returns once the probes are in."""
        watcher = self.start(PROBE, mode, "--format", "json", "-i", "0.02", *words)
        watcher.notes = ""
        while not (line := watcher.stderr.readline()).startswith("{"):
            self.assertTrue(line, watcher.notes)
            watcher.notes += line
        return watcher

    def last_report(self, watcher):
        watcher.send_signal(signal.SIGINT)
        lines = watcher.stderr.read().splitlines()
        self.assertEqual(watcher.wait(), 0, lines[-1:])
        watcher.last_notes = "\n".join(line for line in lines if not line.startswith("{"))
        return json.loads(lines[-1])
