"""The stacks of goroutines, and recordings of their calls."""

import collections
import json
import re

from go_programs import STRIPPED, build, toolchains
from harness import Case, probe, program, run


class Stacks(Case):
    def folded(self, path, *targets):
        lines = self.output("stacks", *targets, "--format", "folded", "--", path).splitlines()
        return [line.rpartition(" ")[0] for line in lines]

    def test_they_are_those_of_gos_own_traceback(self):
        for go in toolchains():
            for flags in (), STRIPPED:
                path, found = build("stacks", *flags, go=go), []
                for stack in self.report("stacks", "main.leaf", "--", path)["stacks"]:
                    frames = zip(stack["frames"][1:], stack["sources"][1:])
                    found.append("".join(f"{name}:{source['line']};" for name, source in reversed(list(frames))))
                self.assertCountEqual(found, run(path).stdout.splitlines())

    def test_from_the_system_stack_and_from_inside_a_function(self):
        start = "runtime.goexit;runtime.main;main.main;"
        for go in toolchains():
            targets = ["runtime.readmemstats_m", "runtime.newstack", "main.inlinedInner", "runtime.schedule"]
            stacks = self.folded(build("stacks", *STRIPPED, go=go), *targets)
            self.assertIn(start + "main.part;main.inlinedOuter;main.inlinedInner", stacks)
            for pattern in (
                start + "main.measures;runtime.ReadMemStats;runtime.systemstack;.*;runtime.readmemstats_m",
                start + "(main.grows;)+runtime.morestack;runtime.newstack",
                "runtime.mcall;runtime.park_m;runtime.schedule",
            ):
                self.assertTrue(any(re.fullmatch(pattern, stack) for stack in stacks), (pattern, stacks))

    def test_through_c_and_back(self):
        to_c, to_go = "main.descend;.*;runtime.asmcgocall;through_c;", "backInGo;crosscall2;.*;main.backInGo;"
        start = "^runtime.goexit;runtime.main;main.main;" + to_c + to_go + to_c
        for go in toolchains():
            in_go, in_c = sorted(self.folded(build("callbacks", go=go), "main.leaf", "c_leaf"))
            self.assertRegex(in_go, start + to_go + "main.leaf$")
            self.assertRegex(in_c, start + "c_leaf$")

    def test_callers_of_traced_grouped_and_slow_calls(self):
        path = build("stacks", *STRIPPED)
        stack = ["main.leaf", "main.worker", "runtime.goexit"]
        traced = self.trace("main.leaf", "--stack", "--", path)
        self.assertEqual([call["stack"] for call in traced if call["goroutine"] != 1], [stack])
        (row,) = self.report("latency", "main.leaf", "--slowest", "9", "--by", "caller", "--", path)["functions"]
        self.assertIn(stack, [call["stack"] for call in row["slowest"]])
        self.assertEqual([call["stack"] for call in row["slowest"] if call["goroutine"] != 1], [stack])
        self.assertIn("[g1] main.leaf(", self.output("latency", "main.leaf", "--slowest", "9", "--", path))
        callers = {group["key"]["caller"] for group in row["groups"]}
        self.assertLessEqual({"main.part", "main.worker", "main.grows", "main.Path.Walk", "main.Each[...]"}, callers)

    def test_pprof_shows_inlined_frames_of_a_stripped_program(self):
        profile = self.folder / "profile"
        probe("stacks", "main.leaf", "--format", "pprof", "-o", profile, "--", build("stacks", *STRIPPED))
        traces = run(program("go"), "tool", "pprof", "-traces", profile).stdout
        self.assertRegex(traces, r"main.inlinedInner \(inline\)\s+main.inlinedOuter \(inline\)\s+main.part\n")


class Recordings(Case):
    def record(self, *words):
        path = self.folder / "recording"
        result = probe("record", "-o", path, *words)
        self.assertEqual(result.returncode, 0, result.stderr)
        return path

    def shown(self, path, form):
        result = probe("report", path, "--format", form)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_calls_nest_by_goroutine_whichever_thread_they_end_on(self):
        paths = {"main.hopTwice", "main.hopTwice;main.hop", "main.hopTwice;main.hop;main.leaf"}
        for go in toolchains():
            for extra in [], ["--if", "duration >= 0"], ["--last", "1M"]:
                targets = ["main.hopTwice", "main.hop(n:int) -> int", "main.leaf", *extra]
                path = self.record(*targets, "--", build("hits", go=go), "move")
                self.assertEqual({line.split()[0] for line in self.shown(path, "folded").splitlines()}, paths)
                events = json.loads(self.shown(path, "chrome"))["traceEvents"]
                names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
                tracks = collections.defaultdict(list)
                for event in sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"]):
                    tracks[names[event["tid"]]].append(event)
                self.assertEqual(len(tracks), 20)
                for name, (outer, first, _, second, _) in tracks.items():
                    self.assertRegex(name, r"^goroutine \d+$")
                    self.assertNotIn("unfinished", outer.get("args", {}))
                    self.assertEqual(second["args"], {key: first["args"][key] + 100 for key in ("n", "retval")})

    def test_thousands_of_goroutines_are_in_a_call_at_once(self):
        path = self.record("main.wait", "sync.(*WaitGroup).Wait", "main.crowd", "--", build("hits"), "crowd", "3000")
        rows = {row["name"]: row for row in json.loads(self.shown(path, "json"))["functions"]}
        self.assertEqual((rows["main.wait"]["calls"], rows["sync.(*WaitGroup).Wait"]["calls"]), (9000, 9003))
        self.assertFalse(any(row.get("unfinished") for row in rows.values()), rows)

    def test_a_flight_recording_names_the_goroutines_that_were_in_a_call(self):
        targets = ["runtime.main", "main.descend", "--last", "64K"]
        report = json.loads(self.shown(self.record(*targets, "--", build("hits"), "grow"), "json"))
        self.assertEqual([(row["goroutine"], row["calls"][0]["name"]) for row in report["open"]], [(1, "runtime.main")])
        total = sum(row["calls"] for row in report["functions"] if row["name"] == "main.descend")
        self.assertGreater(report["earlier_calls"], 0)
        self.assertEqual(report["earlier_calls"] + total, 10 * 1001 + 10 * 501)
