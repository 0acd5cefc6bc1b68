"""Go's own tools and tests, with every function probed, behave as they do without probes.

GO names other go commands to test with besides the system's, with colons between.
"""

import json
import os
import random
import re
from pathlib import Path

import harness
from harness import BUILD, FULL, PROBE, SEED, Comparison, need, run

# Between them they have signals, preemption, panics, finalizers, profiles, tracebacks, reflection and children.
PACKAGES = ["sort", "strconv", "container/heap", "encoding/binary", "text/tabwriter"]
MORE_PACKAGES = ["sync", "context", "reflect", "encoding/json", "regexp", "os/exec", "os/signal", "runtime/debug"]
WAYS = [["count"], ["latency"], ["record", "--last", "1M"], ["stacks", "--if", "arg0 % 64 == 1"]]


def toolchains():
    return [need("go"), *filter(None, os.environ.get("GO", "").split(":"))]


def environment():
    return {"GOCACHE": os.environ.get("GOCACHE", str(BUILD / "tests/go-cache")), "GOTOOLCHAIN": "local", "CC": "gcc"}


def root_of(go):
    return Path(run([go, "env", "GOROOT"], environment()).stdout.strip())


def verdicts(outcome):
    """Parallel tests end in any order, and some end before their subtests have reported. A subtest fails its test."""
    return outcome.status, sorted(re.findall(r"(?m)^(--- \w+: \S+|PASS$|FAIL$)", outcome.stdout))


class Go(Comparison):
    def ways(self):
        return WAYS if FULL else [random.Random(SEED + self._testMethodName).choice(WAYS[:3])]

    def assert_unchanged(self, command, view=lambda outcome: outcome[:2], cwd=None, ways=None):
        plain = run(command, environment(), cwd=cwd)
        self.assertTrue(plain.stdout, plain.stderr)
        for mode, *words in ways or self.ways():
            with self.subTest(mode, command=command[0]):
                file = harness.new_directory() / "report"
                form = [] if mode == "record" else ["--format", "json"]
                probed = run([PROBE, mode, "*", *words, *form, "-o", file, "--", *command], environment(), cwd=cwd)
                self.assertEqual(view(probed), view(plain), probed.stdout[-1000:] + probed.stderr[-2000:])
                if mode == "stacks":
                    self.assert_whole(json.loads(file.read_text())["stacks"])
                    continue
                report = json.loads(file.read_text() if form else run([PROBE, "report", file, "--format=json"]).stdout)
                self.assertGreater(sum(row["calls"] for row in report["functions"]), 1000)

    def assert_whole(self, stacks):
        self.assertGreater(len(stacks), 10)
        cut = [stack["frames"] for stack in stacks if "[unknown callers]" in stack["frames"]]
        self.assertEqual([frames for frames in cut if frames[-2] != "runtime.morestack"][:5], [])

    def test_gofmt(self):
        for go in toolchains():
            sources = sorted((root_of(go) / "src/go/types").glob("*.go"))
            self.assert_unchanged([root_of(go) / "bin/gofmt", "-s", *sources[: None if FULL else 5]])

    def test_the_go_tool(self):
        for go in toolchains():
            self.assert_unchanged([go, "list", "-deps", "-f", "{{.Name}} {{.Imports}}", "net/http" if FULL else "os"])

    def test_standard_tests(self):
        for go in toolchains():
            for package in PACKAGES + MORE_PACKAGES if FULL else random.Random(SEED).sample(PACKAGES[2:], 1):
                program = harness.new_directory() / "tests"
                built = run([go, "test", "-c", "-vet=off", "-o", program, package], environment())
                self.assertEqual(built.status, 0, built.stderr)
                with self.subTest(package, go=go):
                    command = [program, "-test.short", "-test.v"]
                    self.assert_unchanged(command, verdicts, root_of(go) / "src" / package, WAYS[:2] if FULL else None)
