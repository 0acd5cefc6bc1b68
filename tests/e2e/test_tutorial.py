"""The examples in the manual that run the toy server print what the manual shows."""

import os
import re
import subprocess

from harness import PROBE, SOURCE, TIMEOUT, Case, program, run

VARYING = re.compile(r"0x[0-9a-f]+|[\d.]+ (?:ns|us|ms|s)\b|^ *\d+\.\d{6} +\d+")


def examples(page):
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
        for example in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = example.splitlines()
            if "shop" in command:
                yield command, shown


def steady(line):
    """Without times, addresses and thread ids."""
    return " ".join(VARYING.sub("_", line).split())


class Tutorial(Case):
    def test_each_example_prints_what_is_shown(self):
        built = run(program("cc"), "-O2", "-g", SOURCE / "examples/shop.c", "-o", self.folder / "shop")
        self.assertEqual(built.returncode, 0, built.stderr)
        variables = {**os.environ, "PATH": f"{PROBE.parent}:/usr/bin:/bin"}
        for page in SOURCE / "README.md", SOURCE / "docs/tutorial.md":
            found = list(examples(page))
            self.assertGreater(len(found), 2, page)
            for command, shown in found:
                printed = subprocess.check_output(
                    command, shell=True, cwd=self.folder, env=variables, stderr=subprocess.STDOUT, timeout=TIMEOUT
                )
                lines = "".join(steady(line) + "\n" for line in printed.decode().splitlines())
                pattern = "".join("(.*\n)*" if line == "..." else re.escape(steady(line) + "\n") for line in shown)
                self.assertRegex(lines, rf"\A{pattern}\Z", command)
