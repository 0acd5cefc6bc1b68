"""Builds the fixtures, and runs a command with and without probes.

PROBE_BUILD names the build directory. VERIFY_FULL=1 asks for the long form, and VERIFY_SEED varies the quick one.
"""

import atexit
import collections
import contextlib
import functools
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = Path(__file__).resolve().parent / "fixtures"
BUILD = Path(os.environ.get("PROBE_BUILD", ROOT / "build")).resolve()
PROBE = BUILD / "src/cli/probe"
PYTHON = "/usr/bin/python3"
FULL = os.environ.get("VERIFY_FULL") == "1"
SEED = os.environ.get("VERIFY_SEED", "1")
TIMEOUT = 1800 if FULL else 180

SCRATCH = Path(tempfile.mkdtemp(prefix="probe-verify-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "TZ": "UTC", "HOME": str(SCRATCH)}

Outcome = collections.namedtuple("Outcome", "status stdout stderr")
Tally = collections.namedtuple("Tally", "entries returns mismatches attaches sites skipped missed frames")
TALLY_LAYOUT = struct.Struct(f"{len(Tally._fields)}Q")


def need(program):
    """Returns the program's path, the distribution's own if there is one."""
    path = shutil.which(program, path=ENVIRONMENT["PATH"]) or shutil.which(program)
    if not path:
        raise unittest.SkipTest(f"{program} is not installed")
    return path


def need_library(name, compiler="gcc"):
    path = subprocess.check_output([need(compiler), f"-print-file-name={name}"], text=True).strip()
    if not os.path.isabs(path):
        raise unittest.SkipTest(f"{name} is not installed")
    return os.path.normpath(path)


def new_directory():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


@functools.cache
def build(compiler, source, *flags):
    output = new_directory() / Path(source).stem
    env = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    subprocess.run([need(compiler), FIXTURES / source, "-o", output, *flags], check=True, env=env)
    return output


def watch_library():
    core = BUILD / "src/core"
    flags = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", f"-I{ROOT}/include"]
    return build("gcc", "watch.c", *flags, f"-L{core}", f"-Wl,-rpath,{core}", "-lprobe")


@contextlib.contextmanager
def started(command, env=None, cwd=None):
    """Starts a command in a process group of its own, which is ended if the command outlives the block."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    env = ENVIRONMENT | (env or {})
    command = ["env", "--default-signal", *command]
    with subprocess.Popen(command, env=env, cwd=cwd or new_directory(), start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, stdin=b""):
    output = process.communicate(stdin, timeout=TIMEOUT)
    return Outcome(process.returncode, *(stream.decode("latin-1") for stream in output))


def run(command, env=None, stdin=b"", cwd=None):
    with started(command, env, cwd) as process:
        return finish(process, stdin)


def count(targets, command, **how):
    """Returns the calls that `probe count` reports, by name."""
    file = new_directory() / "report"
    outcome = run([PROBE, "count", *targets, "--format", "json", "-o", file, "--", *command], **how)
    assert outcome.status != 125, outcome.stderr
    return {function["name"]: function["calls"] for function in json.loads(file.read_text())["functions"]}


class Watch:
    """One way to probe a command with fixtures/watch.c, or, for the handlers "command", with `probe latency`."""

    def __init__(self, handlers, when="start", target="*:*"):
        self.handlers, self.when, self.target = handlers, when, target
        self.file = new_directory() / "tally"
        self.file.write_bytes(bytes(TALLY_LAYOUT.size))

    def __str__(self):
        return f"{self.handlers} handlers, {self.when}"

    def wrap(self, command, preload=()):
        if self.handlers == "command":
            first = ["env", "LD_PRELOAD=" + " ".join(preload)] if preload else []
            return [*first, PROBE, "latency", self.target, "--format", "json", "-o", self.file, "--", *command]
        return ["env", *self.settings(preload), *command]

    def settings(self, preload=()):
        return [
            "LD_PRELOAD=" + " ".join([*preload, str(watch_library())]),
            f"WATCH_TALLY={self.file}",
            f"WATCH_HANDLERS={self.handlers}",
            f"WATCH_WHEN={self.when}",
            f"WATCH_TARGET={self.target}",
        ]

    def report(self):
        return json.loads(self.file.read_text())

    def tally(self):
        if self.handlers != "command":
            return Tally(*TALLY_LAYOUT.unpack(self.file.read_bytes()))
        report = self.report()
        calls = sum(function["calls"] for function in report["functions"])
        return Tally(calls, calls, 0, 1, len(report["functions"]), len(report["skipped"]), report["missed"], 0)


WAYS = [("light", "start"), ("full", "threaded"), ("command", "start"), ("stacks", "start"), ("light", "threaded")]


class Comparison(unittest.TestCase):
    maxDiff = 4000

    def watches(self, ways=WAYS, quick=1):
        """Every way in the long form, and a seeded choice of them in the quick one."""
        chosen = ways if FULL else random.Random(SEED + type(self).__name__ + self._testMethodName).sample(ways, quick)
        return [Watch(*way) for way in chosen]

    def assert_fired(self, watch, calls):
        tally = watch.tally()
        self.assertGreaterEqual(min(tally.entries, tally.returns), calls, tally)
        self.assertEqual(tally.mismatches, 0, "a return handler got another call's data")

    def assert_same(self, command, *, status=0, calls=1000, watches=None, preload=(), view=None, **how):
        """Holds that the probes change nothing in the outcome, or in what `view` makes of it."""
        view = view or (lambda outcome: outcome)
        plain = run(["env", "LD_PRELOAD=" + " ".join(preload), *command], **how)
        self.assertEqual(plain.status, status, plain.stdout[-2000:] + plain.stderr[-2000:])
        self.assertTrue(plain.stdout or plain.stderr, "the workload shows nothing")
        for watch in watches or self.watches():
            with self.subTest(str(watch)):
                probed = run(watch.wrap(command, preload), **how)
                for name, expected, actual in reversed(list(zip(Outcome._fields, view(plain), view(probed)))):
                    self.assertEqual(expected, actual, name)
                self.assert_fired(watch, calls)
