"""Programs and commands that were written for 1.0 still work. test_jobs.py opens a recording of it.

release-1.0/ has its header and example, a program built on them, and a list of commands with what each printed then.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

RELEASE = Path(__file__).resolve().parent / "release-1.0"
BUILD = Path(os.environ.get("PROBE_BUILD", RELEASE.parents[2] / "build")).resolve()


def build_programs(folder, library):
    flags = ["-O2", "-w", f"-I{RELEASE}", f"-L{library}", f"-Wl,-rpath,{library}", "-lprobe"]
    subprocess.run(["cc", RELEASE / "client.c", "-o", folder / "client", *flags], check=True)
    shared = ["-shared", "-fPIC", RELEASE / "handlers.c", "-o", folder / "handlers.so"]
    subprocess.run(["cc", *shared, *flags], check=True)


def outcome(command, folder, probe, shim):
    """The status, and the lines of both outputs, with JSON parsed. Notes were never promised."""
    variables = {"PATH": f"{probe.parent}:/usr/bin:/bin", "SHIM": str(shim)}
    result = subprocess.run(
        ["sh", "-c", command], cwd=folder, env=variables, capture_output=True, text=True, timeout=120, check=False
    )
    lines = [line for line in (result.stdout + result.stderr).splitlines() if not line.startswith("probe: ")]
    return {"status": result.returncode, "lines": [json.loads(line) if line[:1] == "{" else line for line in lines]}


def as_released(now, then):
    """Leaves out the fields that are newer. Where `then` has only a type's name, as for times, so does the result."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_released(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_released(*pair) for pair in zip(now, then)]
    return f"<{type(now).__name__}>" if then in ("<int>", "<str>") else now


class Release(unittest.TestCase):
    maxDiff = None

    def test_each_command_gives_what_it_gave(self):
        programs = BUILD / "src/cli/probe", BUILD / "src/agent/libprobe-preload.so"
        with tempfile.TemporaryDirectory() as folder:
            build_programs(Path(folder), BUILD / "src/core")
            for line in (RELEASE / "commands.jsonl").read_text().splitlines():
                then = json.loads(line)
                command = then.pop("command")
                with self.subTest(command):
                    self.assertEqual(as_released(outcome(command, folder, *programs), then), then)
