"""Debuggers, sanitizers, unwinders and allocators that share the process: each works, or gets a clear refusal."""

import json
import platform
import re
import unittest

import harness
from harness import PROBE, WAYS, Comparison, Watch, build, need, need_library, run

SUBJECTS = [(*way, "subject_*") for way in WAYS]


def throws(*flags, compiler="g++"):
    return build(compiler, "throws.cc", "-O2", "-g", "-pthread", *flags)


class Builds(Comparison):
    def assert_works(self, program, **how):
        self.assert_same([program], calls=5, watches=self.watches() + self.watches(SUBJECTS), **how)

    def assert_timed_at_exits(self, program):
        listed = run([PROBE, "list", "subject_descend", "--", program])
        self.assertIn("returns: at its exits", listed.stdout + listed.stderr)
        self.assertEqual(run([PROBE, "latency", "*", "-o", "report", "--", program]), run([program]))
        outcome = run([PROBE, "latency", "--format", "json", "subject_descend", "--", program])
        report = json.loads(outcome.stderr)
        self.assertEqual([(row["calls"], row["unfinished"]) for row in report["functions"]], [(32, 28)])

    def test_control_flow_protection(self):
        self.assert_works(throws("-fcf-protection=full", "-Wl,-z,ibt,-z,shstk"))

    @unittest.skipUnless(platform.machine() == "x86_64", "only x86_64 has punned branches")
    def test_holes_between_segments(self):
        program = build("gcc", "hole.c", "-O2", "-no-pie", "-Wl,-z,max-page-size=0x200000")
        self.assert_same([program], watches=[Watch("light", "threaded", "subject_punned")])

    def test_static_libgcc(self):
        self.assert_works(throws("-static-libgcc", "-static-libstdc++"))

    def test_static_libgcc_without_symbols(self):
        self.assert_same([throws("-static-libgcc", "-static-libstdc++", "-s")])

    def test_llvm_libunwind(self):
        self.assert_works(throws("-Wl,--no-as-needed", need_library("libunwind.so.1")))

    def test_llvm_libunwind_and_libcxxabi(self):
        self.assert_works(throws("-Wl,--no-as-needed", need_library("libc++abi.so.1"), need_library("libunwind.so.1")))

    def test_jemalloc(self):
        self.assert_works(throws(), preload=[need_library("libjemalloc.so.2")])

    def test_address_sanitizer(self):
        self.assert_works(throws("-fsanitize=address"), preload=[need_library("libasan.so")])

    def test_address_sanitizer_through_the_command(self):
        self.assert_same([throws("-fsanitize=address")], calls=5, watches=[Watch("command")])

    def test_static_address_sanitizer(self):
        self.assert_works(throws("-fsanitize=address", "-static-libasan"))

    def test_address_sanitizer_still_names_the_frames_of_a_fault(self):
        def view(outcome):
            fault = outcome.stderr.partition("allocated by")[0]
            return outcome.status, re.findall(r"AddressSanitizer: (\S+)| in (subject_\w+|main) ", fault)

        command = [throws("-fsanitize=address"), "overflow"]
        self.assert_same(
            command,
            status=1,
            calls=0,
            watches=[watch := Watch("light", target="subject_*")],
            view=view,
            preload=[need_library("libasan.so")],
        )
        self.assertGreaterEqual(watch.tally().entries, 5)

    def test_thread_sanitizer(self):
        self.assert_same([throws("-fsanitize=thread")], calls=5)

    def test_thread_sanitizer_has_each_function_read_its_caller(self):
        self.assert_timed_at_exits(throws("-fsanitize=thread"))

    def test_throwing_through_libunwind_8(self):
        program = throws("-Wl,--no-as-needed", need_library("libunwind.so.8"))
        self.assert_timed_at_exits(program)

    def test_throwing_through_libunwind_8_from_a_static_runtime(self):
        program = throws("-static-libstdc++", "-Wl,--no-as-needed", need_library("libunwind.so.8"))
        self.assert_timed_at_exits(program)

    def test_libunwind_8_behind_libgcc(self):
        self.assert_works(throws("-Wl,--no-as-needed", "-lgcc_s", need_library("libunwind.so.8")))

    def test_libunwind_8_in_a_plugin(self):
        flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", need_library("libunwind.so.8")]
        host = [build("gcc", "plugin_host.c", "-O2"), build("g++", "throwing_plugin.cc", *flags)]
        for command in (host, [*host, "after a backtrace"]):
            outcome = run([PROBE, "latency", "subject_through", "--", *command])
            self.assertEqual((outcome.status, outcome.stdout), (0, "caught\n"))
            self.assertIn("since it loaded libunwind.so.8", outcome.stderr)
            self.assert_same(command, calls=0)


class Profilers(unittest.TestCase):
    def assert_keeps_stacks(self, *flags):
        program = build("gcc", "sampled.c", "-O2", *flags)
        for mode in ("count", "latency"):
            outcome = run([PROBE, mode, "subject_step", "--", program])
            self.assertEqual((outcome.status, outcome.stdout), (0, "0 lost\n"), mode)

    def test_libgcc(self):
        self.assert_keeps_stacks()

    def test_libunwind_8(self):
        self.assert_keeps_stacks("-Wl,--no-as-needed", need_library("libunwind.so.8"))


class ForeignStacks(Comparison):
    @unittest.skipUnless(platform.machine() == "x86_64", "the fixture switches stacks in x86_64 assembly")
    def test_a_backtrace_ends_at_a_base_that_no_table_describes(self):
        program = build("gcc", "stack_base.c", "-O2", "-fomit-frame-pointer")
        watch = Watch("stacks", target="subject_*")
        self.assert_same([program], watches=[watch])
        self.assertGreater(watch.tally().frames, 10)
        outcome = run([PROBE, "stacks", "subject_leaf", "--format", "folded", "--", program])
        self.assertEqual((outcome.status, outcome.stdout), (0, "3000 calls\n"))
        # Only the stack of zeros has a proper end.
        stack = "run_on;subject_work;subject_leaf"
        self.assertEqual(set(outcome.stderr.splitlines()), {f"[unknown callers];{stack} 2000", f"{stack} 1000"})


class Debugger(unittest.TestCase):
    """fixtures/frames.c probes itself, makes four calls, detaches, and makes them again."""

    def debug(self, target, *commands, calls):
        core = harness.BUILD / "src/core"
        flags = ["-O2", "-g", f"-I{harness.ROOT}/include", f"-L{core}", f"-Wl,-rpath,{core}", "-lprobe"]
        script = [word for command in commands for word in ("-ex", command)]
        gdb = [need("gdb"), "-nx", "-batch", *script, "--args", build("gcc", "frames.c", *flags), target]
        outcome = run(gdb)
        if "ptrace: Operation not permitted" in outcome.stderr:
            self.skipTest("this user may not trace processes")
        self.assertIn(f"result 13\nagain 13\n{calls} entries, {calls} returns\n", outcome.stdout, outcome.stderr)
        self.assertIn("exited normally", outcome.stdout)
        self.assertNotIn("Program received", outcome.stdout)
        return outcome.stdout

    def assert_frames(self, output, *names):
        self.assertEqual(re.findall(r"^#\d+ .*?\b(subject_\w+|main|\?\?) \(", output, re.MULTILINE), list(names))

    def test_backtrace_through_probed_frames(self):
        output = self.debug("subject_[mo]*", "break subject_inner", "run", "bt", "delete", "continue", calls=2)
        self.assert_frames(output, "subject_inner", "subject_middle", "subject_outer", "main")

    def test_backtrace_from_a_handler(self):
        output = self.debug("subject_*", "break in_handler", "ignore 1 2", "run", "bt", "delete", "continue", calls=4)
        self.assert_frames(output, "subject_middle", "subject_outer", "main")

    def test_backtrace_from_a_brief_handler(self):
        steps = ["set environment BRIEF=1", "tbreak attached", "run", "break on_return", "continue", "bt", "delete"]
        output = self.debug("subject_inner", *steps, "continue", calls=2)
        self.assert_frames(output, "subject_middle", "subject_outer", "main")

    def test_names_come_from_a_debug_file_found_by_build_id(self):
        asking = [need("gdb"), "-nx", "-batch", "-ex", "info address __libc_start_call_main", need_library("libc.so.6")]
        if "is a function" not in run(asking).stdout:
            self.skipTest("libc's debug symbols are not installed")
        self.assertEqual(harness.count(["libc:__libc_start_call_main"], [need("true")]), {"__libc_start_call_main": 1})

    def test_finish_leaves_a_probed_frame(self):
        steps = ["tbreak subject_inner", "run", "up-silently", "finish", "bt", "continue"]
        self.assert_frames(self.debug("subject_[mo]*", *steps, calls=2), "subject_outer", "main")

    def test_a_site_with_a_breakpoint_is_refused(self):
        output = self.debug("subject_inner", "break *subject_inner", "ignore 1 9", "run", "info break", calls=0)
        self.assertIn("a breakpoint is there", output)
        self.assertIn("already hit 4 times", output)

    def test_a_breakpoint_on_top_of_a_probe_outlasts_it(self):
        steps = ["tbreak attached", "run", "break *subject_inner", "ignore 2 9", "continue", "info break"]
        self.assertIn("already hit 4 times", self.debug("subject_*", *steps, calls=4))

    @unittest.skipUnless(platform.machine() == "x86_64", "elsewhere a branch is one instruction")
    def test_no_trap_is_set_where_a_breakpoint_leaves_no_room(self):
        steps = ["break *subject_middle+1", "ignore 1 9", "run", "info break"]
        output = self.debug("subject_middle", *steps, calls=0)
        self.assertIn("the debugger would take", output)
        self.assertIn("already hit 2 times", output)


if __name__ == "__main__":
    unittest.main()
