"""The README's example, built as a user would: against an installation, and with libprobe as a subproject."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROBE_BUILD", SOURCE / "build")).resolve()
EXAMPLE = re.search(r"```c\n(.*?)```", (SOURCE / "README.md").read_text(), re.DOTALL)[1]


class Packaging(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.folder = Path(directory.name)
        (self.folder / "hello.c").write_text(EXAMPLE)

    def run_here(self, *words, **options):
        result = subprocess.run(
            [str(word) for word in words], capture_output=True, text=True, cwd=self.folder, check=False, **options
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def assert_both_work(self, hello, probe):
        self.assertEqual(self.run_here(hello, env={}).stdout, "fopen(/etc/passwd)\n")
        self.assertIn(" 1  libc.so.6:fopen", self.run_here(probe, "count", "fopen", "--", hello, env={}).stderr)

    def test_the_example_is_ten_lines(self):
        self.assertEqual(len(EXAMPLE.splitlines()), 10)

    def test_an_installation_that_was_moved(self):
        self.run_here("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", self.folder / "staged")
        prefix = self.folder / "moved"
        shutil.move(next(self.folder.glob("staged/**/bin")).parent, prefix)
        search = {**os.environ, "PKG_CONFIG_PATH": str(next(prefix.glob("**/pkgconfig")))}
        flags = self.run_here(
            "pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "libprobe", env=search
        )
        self.run_here(
            "cc", "-std=c11", "-pedantic", "-Wall", "-Werror", "hello.c", "-o", "hello", *shlex.split(flags.stdout)
        )
        self.run_here("c++", "-std=c++11", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", prefix / "include/probe.h")
        self.assert_both_work("./hello", prefix / "bin/probe")
        self.assertTrue((prefix / "share/man/man1/probe.1").exists())
        completion = f"source {prefix}/share/bash-completion/completions/probe; COMP_WORDS=(probe la); COMP_CWORD=1"
        self.assertEqual(self.run_here("bash", "-c", f"{completion}; _probe; echo $COMPREPLY").stdout, "latency\n")
        shutil.move(prefix, self.folder / "with a space")
        self.assertIn("getppid", self.run_here("with a space/bin/probe", "count", "getppid", "--", "true").stderr)

    def test_a_dist_archive_as_a_subproject(self):
        if not (SOURCE / ".git").exists():
            self.skipTest("meson dist needs a git checkout")
        self.run_here("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats", "gztar")
        shutil.unpack_archive(next(BUILD.glob("meson-dist/*.tar.gz")), self.folder / "subprojects")
        next(self.folder.glob("subprojects/*")).rename(self.folder / "subprojects/libprobe")
        (self.folder / "meson.build").write_text(
            "project('hello', 'c')\n"
            "executable('hello', 'hello.c', dependencies: dependency('libprobe', allow_fallback: true))\n"
        )
        self.run_here("meson", "setup", "build", "--force-fallback-for=libprobe", "-Dlibprobe:static_capstone=false")
        self.run_here("ninja", "-C", "build")
        self.assert_both_work("build/hello", "build/subprojects/libprobe/src/cli/probe")
