"""What the end-to-end tests share. PROBE_BUILD names the build directory, and SKIP_TESTS tests to skip."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROBE_BUILD", SOURCE / "build")).resolve()
PROBE = BUILD / "src/cli/probe"
LIBRARY = BUILD / "src/core/libprobe.so.1"
SHIM = BUILD / "src/agent/libprobe-preload.so"
FIXTURES = BUILD / "tests/fixtures"
SUBJECT = FIXTURES / "subject"
TIMEOUT = int(os.environ.get("E2E_TIMEOUT", 120))

# A background job starts with Ctrl-C ignored, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)


def program(name):
    """The system's own build of a program, not one from a version manager."""
    found = shutil.which(name, path="/usr/bin:/bin") or shutil.which(name)
    if not found:
        raise unittest.SkipTest(f"{name} is not installed")
    return found


def run(*words, **options):
    """Whether probe says that it still waits for a target depends on the machine's speed, so that line is left out."""
    result = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, timeout=TIMEOUT, check=False, **options
    )
    result.stderr = re.sub(r"(?m)^probe: still waiting for .*\n", "", result.stderr)
    return result


def probe(*words, **options):
    return run(PROBE, *words, **options)


def calls(report):
    return {function["name"]: function["calls"] for function in report["functions"]}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT / 2
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("waited in vain")
        time.sleep(0.005)


class Case(unittest.TestCase):
    def setUp(self):
        if self.id().rpartition(".")[2] in os.environ.get("SKIP_TESTS", "").split():
            self.skipTest("SKIP_TESTS names it")
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.folder = Path(directory.name)

    def start(self, *words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([str(word) for word in words], **{**pipes, **options})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def output(self, mode, *words, status=0, **options):
        """Runs probe with -o, and returns what it wrote there."""
        path = self.folder / "output"
        result = probe(mode, "-o", path, *words, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return path.read_text()

    def report(self, mode, *words, **options):
        return json.loads(self.output(mode, "--format", "json", *words, **options))

    def trace(self, *words, **options):
        return [json.loads(line) for line in self.output("trace", "--format", "json", *words, **options).splitlines()]

    def assert_fails(self, words, message, status=125):
        result = probe(*words)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(message, result.stderr)
        return result
