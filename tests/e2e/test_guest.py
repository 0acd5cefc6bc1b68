"""The agent brings nothing into a program, and `probe` believes nothing that the program writes."""

import json
import os
import resource
from pathlib import Path

from harness import FIXTURES, PROBE, calls, probe, program, run
from hosts import HOST, MODES, NOBODY, HostCase, children_of, memory_kb, status_kb


class BringsNothing(HostCase):
    def both(self, *command, mode="count", **options):
        """What a command prints alone, and under probe."""
        probed = probe(mode, "libc:getppid", "-o", self.folder / "output", "--", *command, **options)
        self.assertEqual(probed.returncode, 0, probed.stderr)
        return run(*command, **options).stdout, probed.stdout

    def test_only_the_agent_is_mapped(self):
        alone, probed = (
            {Path(line.split()[5]).name for line in maps.splitlines() if "x" in line.split()[1] and "/" in line}
            for maps in self.both(program("cat"), "/proc/self/maps")
        )
        self.assertEqual(probed - alone, {"libprobe-preload.so"})

    def test_no_symbol_of_ours_can_be_bound(self):
        names = ["probe_attach", "probe_mute", "crc32", "elf_begin", "cs_open", "lzma_code", "_Unwind_Resume", "puts"]
        self.assertEqual(self.both(HOST, "symbols", 1, *names), ("puts\n", "puts\n"))

    def test_a_plugin_keeps_its_own_zlib_under_load(self):
        (self.folder / "zlib.c").write_text("int crc32(void) { return 42; } int sum(void) { return crc32(); }")
        self.need_to_run(program("cc"), "-shared", "-fPIC", "-fno-builtin", "zlib.c", cwd=self.folder)
        (self.folder / "main.c").write_text(
            '#include <dlfcn.h>\nint main(void) { return ((int (*)(void))dlsym(dlopen("./a.out", 2), "sum"))(); }'
        )
        self.need_to_run(program("cc"), "main.c", "-o", "main", cwd=self.folder)
        self.output("load", FIXTURES / "handlers.so", "--", "./main", status=42, cwd=self.folder)

    def test_the_environment_is_the_one_that_was_given(self):
        for environment in ({}, {"A": "1", "LD_PRELOAD": "libm.so.6", "Z": ""}, {"LD_PRELOAD": ""}):
            for command in ([program("env")], [program("env"), program("env")]):
                self.assertEqual(*self.both(*command, env=environment))
            alone, probed = self.both(program("cat"), "/proc/self/environ", env=environment)
            self.assertEqual(probed.rstrip("\0"), alone.rstrip("\0"))

    def test_the_descriptors_are_those_that_were_given(self):
        with open(os.devnull) as extra:
            self.assertEqual(*self.both(program("env"), program("ls"), "/proc/self/fd", pass_fds=[extra.fileno()]))

    def test_a_small_session_adds_under_4_mb(self):
        for mode in MODES:
            alone, probed = self.both(program("cat"), "/proc/self/status", mode=mode)
            self.assertLess(status_kb(probed, "VmSize") - status_kb(alone, "VmSize"), 4096, mode)

    def test_mlockall_within_the_usual_limit(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))

        if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(8 << 20):
            self.skipTest("the limit on locked memory is lower than usual")
        # The limit does not bind root.
        user = [] if os.geteuid() else [program("setpriv"), f"--reuid={NOBODY}"]
        command = [*user, self.public_host(), "mlockall", 1000]
        self.need_to_run(*command, preexec_fn=limit)
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", *command, preexec_fn=limit), 1000, mode)

    def test_a_child_with_little_address_space(self):
        for mode in MODES:
            script = f"ulimit -v 8192 && {HOST} work 1000"
            self.assertEqual(self.calls_seen(mode, "--", program("sh"), "-c", script), 1000, mode)

    def test_a_sandbox_that_comes_before_the_first_hit(self):
        self.need_to_run(HOST, "sandbox")
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", HOST, "sandbox", 20000), 20000, mode)

    def test_strict_mode_is_counted_and_says_that_it_has_no_clock(self):
        self.need_to_run(HOST, "strict")
        self.assertEqual(self.calls_seen("count", "--", HOST, "strict", 100), 100)
        (entry,) = self.report("latency", "work", "--", HOST, "strict", 100)["unprobed"]
        self.assertIn("clock", entry["reason"])

    def test_a_program_with_a_sanitizer_finds_its_addresses_free(self):
        (self.folder / "main.c").write_text("int work(void) { return 0; } int main(void) { return work(); }")
        for options in (["-fsanitize=thread"], ["-fsanitize=thread", "-static-libtsan"], ["-fsanitize=address"]):
            with self.subTest(options):
                self.need_to_run(program("cc"), *options, "main.c", cwd=self.folder)
                self.need_to_run(self.folder / "a.out")
                self.assertEqual(self.calls_seen("latency", "--", self.folder / "a.out"), 1)

    def test_a_sandbox_with_locked_or_limited_memory_gets_little_of_ours(self):
        self.need_to_run(HOST, "obey", input="lS")
        for limit, orders in (("unlimited", "ls"), ("unlimited", "Sl"), (20000, "ws")):
            script = f"ulimit -v {limit} && exec {HOST} obey 1000"
            timer = self.ready(PROBE, "latency", "work", "--format", "json", "--", program("sh"), "-c", script)
            (child,) = children_of(timer.pid)
            before = memory_kb(child)["VmSize"]
            self.order(timer, orders)
            self.assertLess(memory_kb(child)["VmSize"] - before, 3072, orders)
            self.assertEqual(self.whole(json.loads(timer.communicate()[1])), 2000)

    def test_a_sandbox_that_is_inherited(self):
        command = [HOST, "confine", 0, HOST, "threads", 4]
        self.need_to_run(*command)
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", *command), 8, mode)

    def test_a_sandbox_around_probe_itself(self):
        self.need_to_run(HOST, "confine", 0, HOST, "work")
        result = run(HOST, "confine", 0, PROBE, "latency", "work", "--format", "json", "--", HOST, "threads", 4)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(self.whole(json.loads(result.stderr)), 8)

    def test_counts_run_from_before_constructors_to_the_last_flush(self):
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", HOST, "edges"), 2, mode)

    def test_a_library_that_takes_the_first_place_is_reported(self):
        (self.folder / "first.c").write_text("int first;")
        (self.folder / "main.c").write_text("extern int first; int main(void) { return first; }")
        for flags, count in (("-Wl,-z,initfirst", 1), ("-Wl,-z,now", 0)):
            self.need_to_run(program("cc"), "-shared", "-fPIC", flags, "first.c", "-o", "first.so", cwd=self.folder)
            self.need_to_run(program("cc"), "main.c", "./first.so", "-o", "main", cwd=self.folder)
            unprobed = self.report("count", "main", "--", "./main", cwd=self.folder)["unprobed"]
            self.assertEqual(["initfirst" in it["reason"] for it in unprobed], [True] * count)

    def test_counts_hold_no_call_of_ours(self):
        unused = ["malloc", "calloc", "free", "mmap", "open", "close", "getenv", "getpid"]
        for mode in ("count", "latency"):
            report = self.report(mode, *(f"libc:{name}" for name in unused), "--", HOST, "work")
            self.assertEqual({name: count for name, count in calls(report).items() if count}, {})


class SharedMemory(HostCase):
    def test_a_program_that_overwrites_its_channel_still_gets_its_status_and_a_report(self):
        path = self.folder / "output"
        for seed, percent in enumerate((1, 3, 10, 30, 30, 100, 100)):
            for mode in (*MODES, "inject"):
                with self.subTest(seed=seed, mode=mode):
                    words = {"record": [], "stacks": ["--format", "folded"]}.get(mode, ["--format", "json"])
                    words += ["--return", "1"] * (mode == "inject")
                    result = probe(mode, "work", *words, "-o", path, "--", FIXTURES / "scribbler", seed, percent)
                    self.assertEqual(result.returncode, 7, result.stderr)
                    self.assert_well_formed(mode, path)

    def assert_well_formed(self, mode, path):
        if mode == "record":
            self.assertEqual(json.loads(probe("report", path, "--format", "json").stdout)["version"], 1)
        elif mode == "stacks":
            for line in path.read_text().splitlines():
                self.assertRegex(line, r"^\S.* \d+$")
        elif mode == "trace":
            for line in path.read_text().splitlines():
                self.assertEqual(json.loads(line)["name"], "work")
        else:
            self.assertLessEqual(set(calls(json.loads(path.read_text()))), {"work"})
