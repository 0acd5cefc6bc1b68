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

    def run_here(self, *words, status=0, **options):
        result = subprocess.run(
            [str(word) for word in words], capture_output=True, text=True, cwd=self.folder, check=False, **options
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def assert_both_work(self, hello, probe):
        self.assertEqual(self.run_here(hello, env={}).stdout, "fopen(/etc/passwd)\n")
        self.assertIn(" 1  libc.so.6:fopen", self.run_here(probe, "count", "fopen", "--", hello, env={}).stderr)

    def install_and_move(self, name="moved"):
        self.run_here("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", self.folder / "staged")
        return Path(shutil.move(next(self.folder.glob("staged/**/bin")).parent, self.folder / name))

    def pkg_config(self, prefix, *words):
        search = {**os.environ, "PKG_CONFIG_PATH": str(next(prefix.glob("**/pkgconfig")))}
        return shlex.split(self.run_here("pkg-config", *words, "libprobe", env=search).stdout)

    def test_the_example_says_why_it_cannot_attach(self):
        (self.folder / "hello.c").write_text(EXAMPLE.replace("libc:fopen", "libc:fopne"))
        library = BUILD / "src/core"
        self.run_here("cc", "hello.c", f"-I{SOURCE}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lprobe")
        result = subprocess.run([self.folder / "a.out"], capture_output=True, text=True, check=False)
        self.assertGreater(result.returncode, 0)
        self.assertRegex(result.stdout, r"fopne.*\bfopen\b")
        self.assertNotIn("/etc/passwd", result.stdout)

    def test_the_libraries_keep_their_dependencies_to_themselves(self):
        for library in BUILD / "src/core/libprobe.so", BUILD / "src/agent/libprobe-preload.so":
            self.assertNotIn("libunwind", self.run_here("readelf", "--dynamic", library).stdout)
            exports = self.run_here("nm", "--dynamic", "--defined-only", library).stdout
            self.assertNotRegex(exports, "lzma_|demangle|_Unwind_")

    def test_a_missing_dependency_is_named_with_its_package(self):
        folders = self.run_here("pkg-config", "--variable=pc_path", "pkg-config").stdout.strip().split(":")
        files = {file.name: file for folder in reversed(folders) for file in Path(folder).glob("*.pc")}
        for hidden, package in ("liblzma", "liblzma-dev"), ("libunwind-ptrace", "libunwind-dev"):
            visible = self.folder / hidden
            visible.mkdir()
            for name, file in files.items():
                # Others name it among what they need for static linking.
                text = re.sub(r"(?m)^Requires\.private:.*", "", file.read_text(errors="replace"))
                if name != f"{hidden}.pc":
                    (visible / name).write_text(text)
            search = {**os.environ, "PKG_CONFIG_LIBDIR": str(visible), "PKG_CONFIG_PATH": "", "CMAKE": "false"}
            result = self.run_here("meson", "setup", visible / "build", SOURCE, env=search, status=1)
            self.assertRegex(result.stdout, f"ERROR: .*needs {hidden}.*install {package}")

    def test_cmake_finds_an_installation_that_was_moved(self):
        prefix = self.install_and_move("with a space")
        version = self.pkg_config(prefix, "--modversion")[0]
        major, minor, _ = map(int, version.split("."))
        served = ["", f"{major}", f"{major}.0", f"{version} EXACT", f"0.1...{version}", f"{major}...<{major + 1}"]
        refused = ["0.9", f"{major}.{minor + 1}", f"{major + 1}", f"{major}.0 EXACT", f"0.1...<{version}"]
        requests = [
            f"find_package(libprobe {request} QUIET PATHS ${{PLACE}} NO_DEFAULT_PATH)\n"
            'message(STATUS "found: ${libprobe_FOUND}")\n'
            for request in refused + served
        ]
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(hello C)\n"
            + "".join(requests)
            + "add_executable(hello hello.c)\ntarget_link_libraries(hello libprobe::probe)\n"
        )
        result = self.run_here("cmake", "-G", "Ninja", "-B", "build", f"-DPLACE={prefix}")
        self.assertEqual(re.findall("found: (.*)", result.stdout), ["0"] * len(refused) + ["1"] * len(served))
        self.run_here("cmake", "--build", "build")
        self.assert_both_work("build/hello", prefix / "bin/probe")

    def test_an_installation_that_was_moved(self):
        prefix = self.install_and_move()
        for variable, file in ("prefix", "bin/probe"), ("includedir", "probe.h"), ("libdir", "libprobe.so"):
            found = Path(self.pkg_config(prefix, f"--variable={variable}")[0], file).resolve(strict=True)
            self.assertIn(prefix.resolve(), found.parents)
        flags = self.pkg_config(prefix, "--cflags", "--libs")
        self.run_here("cc", "-std=c11", "-pedantic", "-Wall", "-Werror", "hello.c", "-o", "hello", *flags)
        self.run_here("c++", "-std=c++11", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", prefix / "include/probe.h")
        self.assert_both_work("./hello", prefix / "bin/probe")
        self.assertTrue((prefix / "share/man/man1/probe.1").exists())
        completion = f"source {prefix}/share/bash-completion/completions/probe; COMP_WORDS=(probe la); COMP_CWORD=1"
        completion += f"; _probe {prefix}/bin/probe; echo $COMPREPLY"
        self.assertEqual(self.run_here("bash", "-c", completion).stdout, "latency\n")
        shutil.move(prefix, self.folder / "with a space")
        self.assertIn("getppid", self.run_here("with a space/bin/probe", "count", "getppid", "--", "true").stderr)

    def commit_dist_archive(self):
        """Makes a repository of what a release holds, so that one build tests the archive and the wrap."""
        self.run_here("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats", "gztar")
        archive = max(BUILD.glob("meson-dist/*.tar.gz"), key=lambda path: path.stat().st_mtime)
        self.run_here("tar", "-xf", archive, "--one-top-level=upstream", "--strip-components=1")
        git = "git", "-C", "upstream", "-c", "user.name=test", "-c", "user.email=test@localhost"
        self.run_here(*git, "init", "--initial-branch=release")
        self.run_here(*git, "add", ".")
        self.run_here(*git, "commit", "--no-gpg-sign", "--message=Release")
        return self.folder / "upstream"

    def test_a_release_as_a_subproject_from_a_git_url(self):
        if not (SOURCE / ".git").exists():
            self.skipTest("meson dist needs a git checkout")
        (self.folder / "subprojects").mkdir()
        (self.folder / "subprojects/libprobe.wrap").write_text(
            f"[wrap-git]\nurl = {self.commit_dist_archive().as_uri()}\nrevision = release\n"
            "[provide]\ndependency_names = libprobe\nprogram_names = probe\n"
        )
        (self.folder / "meson.build").write_text(
            "project('hello', 'c')\n"
            "executable('hello', 'hello.c', dependencies: dependency('libprobe'))\n"
            "test('count', find_program('probe'), args: ['count', 'getppid', '--', 'sh', '-c', ':'])\n"
        )
        options = "--buildtype=plain", "--force-fallback-for=libprobe", "-Dlibprobe:static_capstone=false"
        self.run_here("meson", "setup", "build", *options)
        self.run_here("ninja", "-C", "build", "hello")
        self.assertEqual(self.run_here("build/hello", env={}).stdout, "fopen(/etc/passwd)\n")
        planned = self.run_here("ninja", "-C", "build", "-n", "subprojects/libprobe/src/cli/probe").stdout
        self.assertRegex(planned, "Linking target .*/libprobe-preload.so\n")
        if not os.environ.get("FULL"):
            return
        # With a test's name, Meson builds only what that test needs.
        self.assertIn(" 1  libc.so.6:getppid", self.run_here("meson", "test", "-C", "build", "-v", "count").stdout)
        self.run_here("ninja", "-C", "build")
        self.assert_both_work("build/hello", "build/subprojects/libprobe/src/cli/probe")
