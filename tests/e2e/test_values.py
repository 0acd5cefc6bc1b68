"""Markers' arguments, errno and times are right, and -o keeps what it should."""

import json
import os
import signal
import stat
from pathlib import Path

from harness import FIXTURES, PROBE, SUBJECT, Case, calls, probe, program, run

MARKERS = FIXTURES / "markers-optimised"


class Markers(Case):
    def builds(self):
        found = [path for path in FIXTURES.glob("markers-*") if path.is_file()]
        self.assertIn(MARKERS, found)
        return found

    def test_with_no_spec_all_arguments_are_shown(self):
        for build in self.builds():
            shown = {line["name"]: list(line["args"].values()) for line in self.trace("usdt:app:*", "--", build)}
            self.assertEqual(shown["usdt:app:integers"], [2, -3, 42, 12], build)
            self.assertEqual(shown["usdt:app:floats"], [7, 2.5, 0.25, 1.5], build)
            self.assertEqual(shown["usdt:app:per_thread"][0], 21, build)
            self.assertEqual(shown["usdt:app:wide"], [2, None, -9], build)

    def test_a_spec_takes_arguments_of_any_kind_in_order(self):
        for build in self.builds():
            specs = ["usdt:app:floats(n:s32, price:f32, weight:f64)", "usdt:app:per_thread(_, text:str)"]
            shown = [line["args"] for line in self.trace(*specs, "--", build)]
            self.assertEqual(shown, [{"n": 7, "price": 2.5, "weight": 0.25}, {"text": "text"}], build)

    def test_a_float_constant_is_right_or_its_loss_is_explained(self):
        for build in self.builds():
            result = probe("trace", "usdt:other:constants", "--format", "json", "-o", "-", "--", build)
            shown = list(json.loads(result.stdout)["args"].values())
            is_lost = "-DSTAP_SDT_ARG_CONSTRAINT=nr" in result.stderr
            self.assertEqual(shown, [None, None] if is_lost else [1.25, 0.75], build)
            self.assertFalse(is_lost and build.name == "markers-constrained")

    def test_a_filter_knows_the_types(self):
        for target, test, expected in (("floats", "arg1 > 2.4 && arg1 < 2.6", 1), ("wide", "arg1 == 0", 0)):
            report = self.report("count", f"usdt:app:{target}", "--if", test, "--", MARKERS)
            self.assertEqual(calls(report), {f"usdt:app:{target}": expected})

    def test_an_argument_that_does_not_exist_is_an_error(self):
        self.assert_fails(["trace", "usdt:app:wide(n:s32=arg3)", "--", MARKERS], "has 3 arguments")
        report = self.report("count", "usdt:app:*", "--if", "arg3 != 0", "--", MARKERS)
        self.assertEqual(calls(report), {"usdt:app:integers": 1, "usdt:app:floats": 1})
        self.assertEqual(len(report["skipped"]), 2)


class Errno(Case):
    def test_it_is_shown_only_if_the_call_set_it(self):
        specs = ["fails -> s32", "finds_nothing -> s32", "libc:getenv -> ptr", "libc:fopen -> ptr"]
        lines = self.trace(*specs, "--", FIXTURES / "markers-plain")
        self.assertEqual([line["errno"] for line in lines[-5:]], ["EDOM", None, None, None, "ENOENT"])
        self.assertEqual([line.get("errno_still") for line in lines[-5:]], [None, "EDOM", None, None, None])

    def test_calls_that_may_have_set_it_unseen_are_counted(self):
        notes = probe("trace", "fails -> s32", "finds_nothing -> s32", "--", FIXTURES / "markers-plain").stderr
        self.assertRegex(notes, r"1 failed call of \S*finds_nothing showed no error number")
        self.assertNotRegex(notes, r"failed calls of \S*fails")


class Clock(Case):
    def test_a_counter_that_the_kernel_distrusts_is_not_used(self):
        offered = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource")
        if not offered.exists() or run(program("unshare"), "-m", "true").returncode:
            self.skipTest("making a mount namespace takes privileges")
        (self.folder / "offered").write_text("jiffies\n")
        recording = self.folder / "recording"
        record = f"{PROBE} record libc:clock_nanosleep -o {recording} -- {program('sleep')} 0.05"
        run(program("unshare"), "-m", "sh", "-c", f"mount --bind {self.folder}/offered {offered} && {record}")
        femtoseconds_per_tick = int.from_bytes(recording.read_bytes()[16:24], "little")
        self.assertEqual(femtoseconds_per_tick, 10**6)
        [function] = json.loads(probe("report", recording, "--format", "json").stdout)["functions"]
        self.assertGreaterEqual(function["total_ns"], 50e6)


class Output(Case):
    def test_a_new_file_is_private(self):
        self.trace("work", "--", SUBJECT, "work", 1, umask=0)
        self.assertEqual(stat.S_IMODE((self.folder / "output").stat().st_mode), 0o600)

    def test_it_appends_where_the_shell_would(self):
        for words in ("-o /dev/stdout", "-o /dev/fd/5", "-o log"):
            (self.folder / "log").write_text("earlier\n")
            run(program("sh"), "-c", f"{PROBE} count work {words} -- {SUBJECT} work 1 >>log 5>>log", cwd=self.folder)
            self.assertRegex((self.folder / "log").read_text(), r"^earlier\n.*\n.* 1  subject:work\n$", words)

    def test_earlier_output_stays_until_there_is_a_result(self):
        path = self.folder / "out"
        path.write_text("precious")
        probe("count", "no_such_function", "-i", "0.01", "-o", path, "--", program("sleep"), "0.1")
        process = self.start(PROBE, "count", "work", "-o", path, "--", SUBJECT, "read", start_new_session=True)
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.assertEqual(path.read_text(), "precious")

    def test_report_does_not_write_over_its_recording(self):
        path = self.folder / "recording"
        probe("record", "work", "-o", path, "--", SUBJECT, "work", 3)
        before = path.read_bytes()
        self.assertEqual(probe("report", path, "-o", path).returncode, 125)
        self.assertEqual(path.read_bytes(), before)

    def test_no_message_carries_a_terminal_escape(self):
        for words in (["count", "a\033[31m", "--", SUBJECT], ["list", "./\033[31m:f"], ["\033[31m"]):
            result = probe(*words)
            self.assertIn("[31m", result.stderr)
            self.assertNotIn("\033", result.stderr)
