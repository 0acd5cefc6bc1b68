"""`probe stacks` and `trace --stack`: formats, weights, deep stacks and generated code."""

import gzip
import platform
import re
import unittest
from pathlib import Path

from harness import FIXTURES, SOURCE, Case, probe, program

CALLERS = FIXTURES / "callers"


def from_main(frames):
    return frames[: frames.index("main") + 1]


class Formats(Case):
    def test_json_has_each_stack_with_its_inlined_frames_and_lines(self):
        report = self.report("stacks", "leaf", "--", CALLERS, "plain")
        rows = [(from_main(stack["frames"]), stack["calls"], stack["sum"]) for stack in report["stacks"]]
        self.assertEqual(rows, [(["leaf", "inlined", "often", "main"], 10, 10), (["leaf", "seldom", "main"], 1, 1)])
        self.assertEqual((report["version"], report["calls"], report["missed"], report["dropped"]), (1, 11, 0, 0))
        source = report["stacks"][0]["sources"][1]
        lines = (SOURCE / "tests/fixtures/callers.c").read_text().splitlines()
        self.assertIn("the line in inlined()", lines[source["line"] - 1])
        self.assertTrue(source["inlined"])

    def test_top_limits_every_format(self):
        text = self.output("stacks", "leaf", "--top", "1", "--", CALLERS, "plain")
        self.assertRegex(text, r"^10 calls \(90.9%\)\n    leaf\n    inlined  callers.c:\d+ \(inlined\)\n    often  ")
        self.assertTrue(text.endswith("\n11 calls from 2 stacks; --top N shows more\n"), text)
        self.assertEqual(len(self.report("stacks", "leaf", "--top", "1", "--", CALLERS, "plain")["stacks"]), 1)
        folded = self.output("stacks", "leaf", "--top", "1", "--format", "folded", "--", CALLERS, "plain")
        self.assertRegex(folded, r"^[^\n]*;often;inlined;leaf 10\n$")

    def test_pprof_has_the_names(self):
        path = self.folder / "profile"
        self.assertEqual(probe("stacks", "leaf", "--format", "pprof", "-o", path, "--", CALLERS, "plain").returncode, 0)
        for name in b"calls", b"inlined", b"seldom", b"callers.c":
            self.assertIn(name, gzip.decompress(path.read_bytes()))


class Weights(Case):
    def sums(self, expression):
        report = self.report("stacks", "leaf", "--sum", expression, "--", CALLERS, "plain")
        return [(stack["frames"][1], stack["calls"], stack["sum"]) for stack in report["stacks"]], report

    def test_the_sum_ranks_the_stacks(self):
        for expression in "size", "retval", "arg0":
            self.assertEqual(self.sums(expression)[0], [("seldom", 1, 1000), ("inlined", 10, 30)])
        text = self.output("stacks", "leaf", "--sum", "size", "--", CALLERS, "plain")
        self.assertRegex(text, r"(?s)^1000 in 1 call \(97.1%\)\n.*\n1030 in 11 calls from 2 stacks\n$")

    def test_a_duration_is_in_nanoseconds(self):
        report = self.report("stacks", "clock_nanosleep", "--sum", "duration", "--", program("sleep"), "0.05")
        self.assertTrue(40e6 < report["sum"] < 40e9, report)

    def test_calls_with_no_value_are_counted(self):
        rows, report = self.sums("*pointer")
        self.assertEqual((rows, report["nulls"]), ([("inlined", 10, 30), ("seldom", 1, 0)], 1))

    def test_a_sum_that_may_not_fit_is_marked(self):
        self.assertNotIn("sum_inexact", self.sums("-size")[1])
        self.assertTrue(self.sums("size << 61")[1]["sum_inexact"])

    def test_a_graph_is_weighed_by_it_and_says_what_it_leaves_out(self):
        result = probe("stacks", "leaf", "--sum", "size - 4", "--format", "folded", "--", CALLERS, "plain")
        self.assertRegex(result.stderr, r"^[^\n]*;main;seldom;leaf 996\n")
        self.assertIn("leaves out 1 stack whose", result.stderr)


class Trace(Case):
    def test_each_call_has_its_stack(self):
        stacks = [from_main(call["stack"]) for call in self.trace("leaf", "--stack", "--", CALLERS, "plain")]
        self.assertEqual(stacks, [["leaf", "inlined", "often", "main"]] * 10 + [["leaf", "seldom", "main"]])

    def test_the_callers_follow_the_line_of_a_call_that_passes(self):
        text = self.output("trace", "leaf", "--stack", "--if", "retval == 1000", "--", CALLERS, "plain")
        self.assertRegex(text, r"^[^\n]* leaf\(size=1000, .*\) = 1000\n    seldom  callers.c:\d+\n    main  ")
        self.assertEqual(text.count("leaf"), 1)

    def test_there_is_none_unless_it_is_asked_for(self):
        self.assertNotIn("stack", self.trace("leaf", "--", CALLERS, "plain")[0])


class Depth(Case):
    def stacks(self, depth):
        report = self.report("stacks", "leaf", "--", CALLERS, "deep", depth)
        return sorted(stack["frames"] for stack in report["stacks"])

    def test_a_stack_is_whole_up_to_1024_callers_and_then_loses_its_middle(self):
        outer = self.stacks(1)[0][3:]
        most = 1024 - 1 - len(outer)
        for depth in 127, 896, most, most + 1, most + 128, 20000:
            with self.subTest(depth):
                downs = ["down"] * depth
                if depth > most:
                    downs = downs[:896] + ["[deeper]"] + downs[: most - 896]
                self.assertEqual(self.stacks(depth), [["leaf", *downs, top, *outer] for top in ("first", "second")])


class EarlyEnds(Case):
    @unittest.skipIf(platform.machine().startswith("ppc"), "every frame has a link to its caller's")
    def test_a_stack_that_ends_in_code_with_no_table_and_no_frame_pointer_is_marked(self):
        rows = [(row["frames"], row["calls"]) for row in self.report("stacks", "leaf", "--", CALLERS, "bare")["stacks"]]
        self.assertEqual(rows, [(["leaf", "seldom", "bare", "[unknown callers]"], 3)])

    def test_whole_stacks_of_constructors_threads_and_coroutines_are_not(self):
        for scene in ["coroutines"], ["return", "in a thread"]:
            text = self.output("stacks", "malloc", "slow", "quick", "--", FIXTURES / "leaving", *scene)
            self.assertIn("slow", text)
            self.assertNotIn("[unknown callers]", text)

    def test_the_unmapped_neighbour_of_a_thread_with_no_guard_page_is_not_read(self):
        self.assertEqual(self.report("stacks", "leaf", "--", CALLERS, "neighbours")["calls"], 2)


class GeneratedCode(Case):
    def folded(self, *words):
        path = self.folder / "folded"
        result = probe("stacks", "--format", "folded", "-o", path, *words)
        for name in re.findall(r"/tmp/perf-\d+\.map", result.stdout):
            Path(name).unlink()
        self.assertEqual(result.returncode, 0, result.stderr)
        return path.read_text()

    def test_each_process_names_it_in_its_own_map(self):
        text = self.folded("leaf", "--", CALLERS, "generated", "JS:*one a.js:1", "two;\x1b")
        names = re.findall(r";main;generate;run_generated;(.*);seldom;leaf 1\n", text)
        self.assertEqual(len(names), 2, text)
        self.assertIn("JS:*one a.js:1", names)
        self.assertRegex(max(names), r"^two[^;\x1b]+$")

    def test_a_map_that_is_older_than_the_process_is_not_used(self):
        text = self.folded("leaf", "--", CALLERS, "generated", "stale")
        self.assertRegex(text, r";main;generate;run_generated;0x[0-9a-f]+;seldom;leaf 1\n")

    def test_a_stack_of_node_goes_on_past_its_scripts(self):
        script = """
            function inner() { return require("os").loadavg() }
            function outer() { return inner()[0] }
            outer(); console.log(`/tmp/perf-${process.pid}.map`)"""
        node = [program("node"), "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-logfile-per-isolate"]
        text = self.folded("uv_loadavg", "--", *node, f"--logfile={self.folder}/log", "-e", script)
        self.assertRegex(text, r"node::Start.*[:~]outer [^;]*;[^;]*[:~]inner .*;uv_loadavg 1\n")
