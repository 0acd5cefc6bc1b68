"""Hits in Go code: calls belong to goroutines, and the runtime cannot tell. tests/fixtures/go/hits has the scenes."""

import json
import os
import platform
import unittest
from collections import Counter

from go_programs import CROSS_BUILT, FULL, PURE, STRIPPED, build, line_of, toolchains
from harness import PROBE, calls, probe, run
from hosts import HostCase, memory_kb
from test_leaving import own_code

MILLISECOND = 1_000_000
REGISTERS = "example.com/fixtures/hits/registers"
SHAPES = ["main.spin", "main.nothing", "main.loadGlobal", "main.choose", "main.(*inner).get", "main.(*outer).get"]
SHAPES += [f"{REGISTERS}.Keeps", f"{REGISTERS}.pass"]
GROWN = {"main.descend": 15020, "main.large": 10, "main.fill": 10, "main.leaf": 40}


def rows(report):
    return {function["name"]: function for function in report["functions"]}


def unfinished(report):
    return {name: (row["unfinished"], row["untimed"]) for name, row in rows(report).items() if row["unfinished"]}


@unittest.skipIf(platform.machine() not in ("x86_64", "aarch64"), "Go is refused on this ISA")
class GoCase(HostCase):
    def pure(self):
        return build("hits", **PURE)

    def builds(self):
        """The program as each toolchain builds it in each way."""
        if CROSS_BUILT.is_dir():
            return [self.pure()]
        ways = [((), PURE), ((), {})]
        if FULL:
            ways += [(STRIPPED, PURE), (("-buildmode=pie",), PURE), (("-buildmode=pie", *STRIPPED), {})]
            ways += [(("-ldflags=-linkmode=external -extldflags=-static",), {}), (("-gcflags=-N -l",), PURE)]
        return [build("hits", *flags, go=go, **settings) for go in toolchains() for flags, settings in ways]

    def unchanged(self, mode, targets, *command, **variables):
        """Runs a scene with and without probes, and returns the report."""
        path, environment = self.folder / "output", os.environ | variables
        form = [] if mode == "record" else ["--format", "json"]
        alone = run(*command, env=environment)
        probed = probe(mode, *targets, *form, "-o", path, "--", *command, env=environment)
        self.assertEqual((alone.returncode, probed.returncode, probed.stdout), (0, 0, alone.stdout), probed.stderr)
        if mode == "trace":
            return [json.loads(line) for line in path.read_text().splitlines()]
        report = json.loads(run(PROBE, "report", path, "--format", "json").stdout if form == [] else path.read_text())
        self.whole(report)
        return report


class Calls(GoCase):
    def test_growing_the_stack_is_no_second_call(self):
        for program in self.builds():
            for mode in "count", "latency", "record":
                self.assertEqual(calls(self.unchanged(mode, GROWN, program, "grow")), GROWN, mode)

    def test_recursion_adds_to_a_total_once_on_each_goroutine(self):
        found = rows(self.unchanged("latency", ["main.descend", "main.fill"], self.pure(), "grow"))
        self.assertLessEqual(found["main.descend"]["total_ns"], 20 * found["main.descend"]["max_ns"])
        self.assertGreaterEqual(found["main.descend"]["total_ns"], found["main.descend"]["max_ns"])

    def test_a_call_ends_on_another_thread(self):
        wanted = {"main.hop": 40, "main.hopTwice": 20}
        for program in self.builds():
            for mode in "latency", "record":
                report = self.unchanged(mode, wanted, program, "move")
                self.assertEqual(calls(report), wanted, mode)
                self.assertFalse(any(row.get("unfinished") for row in report["functions"]), mode)
                self.assertGreaterEqual(rows(report)["main.hop"]["total_ns"], 40 * 2 * MILLISECOND)

    def test_a_trace_pairs_an_entry_with_an_exit_on_another_thread(self):
        lines = self.unchanged("trace", ["main.hop"], self.pure(), "move")
        self.assertEqual(len(lines), 40)
        self.assertGreaterEqual(min(line["duration_ns"] for line in lines), 2 * MILLISECOND)

    def test_a_filter_decides_on_another_thread(self):
        for mode in "count", "latency":
            report = self.unchanged(mode, ["main.hop", "--if", "retval > 100"], self.pure(), "move")
            self.assertEqual((calls(report), report.get("undecided", 0)), ({"main.hop": 20}, 0))
            self.assertFalse(rows(report)["main.hop"].get("unfinished"))

    def test_a_pointer_follows_the_stack(self):
        report = self.unchanged("count", ["main.fill", "--if", "after(b.value) == value"], self.pure(), "grow")
        self.assertEqual(calls(report), {"main.fill": 10})

    def test_a_number_does_not_follow_the_stack(self):
        words = ["main.carry", "--by", "address,address + retval,r1 == b,(u64)r1 == address", "--sum", "address"]
        (row,) = self.unchanged("count", words, self.pure(), "addresses")["functions"]
        address, *others = row["groups"][0]["key"].values()
        self.assertEqual([*others, row["sum"]], [address, True, False, address])

    def test_a_preemption_in_a_hit_is_not_lost(self):
        slowly = "--if", 'thread != "none"'
        for loop, mode, target, *options in (
            ("call", "count", "main.nothing"),
            ("call", "latency", "main.nothing"),
            ("line", "count", line_of("hits", "loop"), *slowly),
            ("assembly", "count", "raw.Nothing", *slowly),
        ):
            words = [mode, target, "runtime.doSigPreempt", *options, "--format", "json", "-o", self.folder / "output"]
            for go in toolchains():
                self.assertEqual(probe(*words, "--", build("hits", go=go, **PURE), "yield", 10, loop).returncode, 0)
                signals = calls(json.loads((self.folder / "output").read_text()))["runtime.doSigPreempt"]
                self.assertLess(signals, 10 * 8, (loop, mode, go))

    def test_panics_and_goexit_end_calls_at_once(self):
        for program in self.builds():
            report = self.unchanged("latency", ["main.guard", "main.pass", "main.fail"], program, "leave")
            self.assertEqual(unfinished(report), {"main.guard": (3, 0), "main.pass": (5, 0), "main.fail": (5, 0)})
        # With no later hit that would tell, a call that was left unseen would stay untimed.
        report = self.unchanged("latency", ["main.fail"], self.pure(), "leave")
        self.assertEqual((calls(report), unfinished(report)), ({"main.fail": 6}, {"main.fail": (5, 0)}))

    def test_loops_wrappers_switches_and_assembly(self):
        for program in self.builds():
            for mode in "count", "latency":
                report = self.unchanged(mode, SHAPES, program, "shapes")
                self.assertEqual(calls(report), dict.fromkeys(SHAPES, 100), mode)

    def test_many_goroutines(self):
        count = 300_000 if FULL else 20_000
        report = self.unchanged("latency", ["main.wait"], self.pure(), "crowd", count)
        self.assertEqual((calls(report), unfinished(report)), ({"main.wait": 3 * count}, {}))

    def test_under_and_until_go_by_goroutine(self):
        command = self.pure(), "requests"
        report = self.unchanged("count", ["main.query", "--under", "main.handle", "--sum", "cost"], *command)
        self.assertEqual((calls(report), rows(report)["main.query"]["sum"]), ({"main.query": 6}, 30))
        for match in [], ["--match", "id=id"]:
            report = self.unchanged("latency", ["main.begin", "--until", "main.finish", *match], *command)
            self.assertEqual((calls(report), unfinished(report)), ({"main.begin": 12}, {}))
            self.assertGreaterEqual(rows(report)["main.begin"]["total_ns"], 12 * 2 * MILLISECOND)

    def test_callbacks_and_threads_of_c(self):
        wanted = {"main.callC": 4, "through_c": 4, "main.calledBack": 10, "main.descend": 2010}
        for mode in "count", "latency", "record":
            self.assertEqual(calls(self.unchanged(mode, wanted, build("hits"), "callbacks")), wanted, mode)

    def test_under_crosses_between_go_and_c(self):
        for inner, outer in ("through_c", "main.callC"), ("main.calledBack", "through_c"):
            report = self.unchanged("count", [inner, "--under", outer], build("hits"), "callbacks")
            self.assertEqual(calls(report)[inner], 4)

    def test_until_crosses_between_go_and_c(self):
        for start, end in ("main.callC", "through_c"), ("through_c", "main.calledBack"):
            report = self.unchanged("latency", [start, "--until", end], build("hits"), "callbacks")
            self.assertEqual((calls(report), unfinished(report)), ({start: 4}, {}))

    def test_children_are_followed(self):
        for program in self.builds():
            self.assertEqual(calls(self.unchanged("count", ["main.leaf"], program, "children", 3)), {"main.leaf": 7})

    def test_an_exec_from_assembly_is_followed(self):
        for program in self.builds():
            self.assertEqual(calls(self.unchanged("count", ["main.leaf"], program, "exec")), {"main.leaf": 3})


class Harmless(GoCase):
    def test_a_seccomp_filter_from_assembly_is_obeyed(self):
        for program in self.builds():
            result = probe("count", "main.stray", "--if", "*p == 5", "--", program, "sandbox")
            self.assertEqual((result.returncode, result.stdout), (0, "0 0\nfalse\n"), result.stderr)

    def test_assembly_that_uses_the_spare_registers_is_left_alone(self):
        path = self.folder / "output"
        result = probe("count", "main.main", "*/kept.*", "--format", "json", "-o", path, "--", build("spare", **PURE))
        self.assertEqual((result.returncode, result.stderr), (0, "7\n"))
        report = json.loads(path.read_text())
        self.assertEqual(["registers that a hit uses" in row["reason"] for row in report["skipped"]], [True, True])
        self.assertEqual(["cannot be watched" in row["reason"] for row in report["unprobed"]], [True])

    def test_a_hit_leaves_the_stack_untouched(self):
        for mode in "count", "latency", "trace", "stacks":
            result = probe(
                mode, "main.leaf", "--", self.pure(), "paint", env=os.environ | {"GODEBUG": "asyncpreemptoff=1"}
            )
            self.assertEqual((result.returncode, result.stdout), (0, "0 0\n"), mode)

    def test_a_moved_instruction_panics_at_its_own_address(self):
        for program in self.builds():
            report = self.unchanged("latency", ["main.load", "main.store"], program, "fault")
            self.assertEqual(unfinished(report), {"main.load": (1, 0), "main.store": (1, 0)})

    def test_a_bad_pointer_reads_as_null(self):
        for program in self.builds():
            report = self.unchanged("count", ["main.stray", "--if", "*p == 5"], program, "fault")
            self.assertEqual(calls(report), {"main.stray": 1})

    def test_counts_are_exact_under_preemption_and_a_profiler(self):
        path = self.folder / "output"
        for mode in "count", "latency":
            words = [mode, "main.leaf", "main.loadGlobal", "--format", "json", "-o", path]
            count, is_in_profile = probe(*words, "--", self.pure(), "profile", 3_000_000).stdout.split()
            self.assertEqual(Counter(calls(json.loads(path.read_text())).values()), {int(count): 2})
        self.assertEqual(is_in_profile, "true")

    def test_every_function_is_probed(self):
        for program in self.builds():
            for mode in "count", "latency", "record":
                report = self.unchanged(mode, ["hits:*"], program, "busy", 20 if FULL else 1, GOGC="1")
                self.assertGreater(len(report["functions"]), 1000, mode)
                self.assertEqual(calls(report)["main.digest"], 80 if FULL else 4, mode)
                self.assertFalse([row for row in report.get("skipped", []) if row["name"].startswith("main.")])

    def test_traps_stay_out_of_the_runtime(self):
        report = self.unchanged("latency", [*GROWN, "--trap"], self.pure(), "grow")
        self.assertEqual(calls(report), GROWN)
        self.assert_fails(["count", "runtime.mallocgc", "--trap", "--", self.pure(), "grow"], "signals blocked")

    def test_what_is_unsafe_is_refused(self):
        for target, why in [
            ("runtime.asyncPreempt", "otherwise than by a call"),
            ("runtime.sigtramp", "signal handler"),
            ("runtime.rt0_go", "before a thread is set up"),
            (f"main.descend+{5 if platform.machine() == 'x86_64' else 4}", "stack check"),
        ]:
            result = self.assert_fails(["count", target, "--", self.pure(), "grow"], why)
            self.assertEqual(result.stdout, "")


class Running(GoCase):
    def scene(self, process, name):
        process.stdin.write(name + "\n")
        process.stdin.flush()
        return process.stdout.readline()

    def test_attaching_and_leaving(self):
        for program in self.builds():
            process = self.ready(program, "serve")
            wanted = self.scene(process, "grow")
            for mode in "latency", "count", "latency":
                watcher = self.watch(mode, "main.*", f"{REGISTERS}.*", "-p", process.pid)
                self.assertEqual(self.scene(process, "grow"), wanted)
                found = calls(self.last_report(watcher))
                self.assertEqual({name: found[name] for name in GROWN}, GROWN)
                self.assertEqual(self.scene(process, "grow"), wanted)
            process.kill()

    def test_the_agent_leaves_in_the_end(self):
        """On a busy machine a search for ways into it may run out of time. It then leaves after a later session.

        Go's heap has addresses in it, as the signal stacks have after an earlier agent. On x86_64 an exit of
        main.choose, which is busy meanwhile, takes a hop in Go's padding."""
        for program in self.builds():
            process = self.ready(program, "serve")
            for _ in range(10):
                watcher = self.watch("latency", "main.descend", "main.hop", "main.choose", "-p", process.pid)
                self.scene(process, "grow")
                self.assertEqual(self.scene(process, "remember"), "true\n")
                self.assertEqual(calls(self.last_report(watcher))["main.descend"], GROWN["main.descend"])
                if not own_code(process.pid):
                    break
            self.assertEqual(own_code(process.pid), [])
            self.assertTrue(self.scene(process, "move"))
            process.kill()

    def test_the_agent_leaves_after_traps(self):
        process = self.ready(self.pure(), "serve")
        wanted = self.scene(process, "grow")
        for _ in range(10):
            watcher = self.watch("latency", "main.descend", "main.choose", "--trap", "-p", process.pid)
            self.assertEqual(self.scene(process, "grow"), wanted)
            self.assertEqual(calls(self.last_report(watcher))["main.descend"], GROWN["main.descend"])
            if not own_code(process.pid):
                break
        self.assertEqual(own_code(process.pid), [])
        self.assertEqual(self.scene(process, "grow"), wanted)

    def test_attaching_to_every_function(self):
        process = self.ready(self.pure(), "serve", env=os.environ | {"GOGC": "1"})
        wanted = self.scene(process, "move")
        for mode in ("latency", "count") * (10 if FULL else 1):
            watcher = self.watch(mode, "hits:*", "-p", process.pid)
            self.assertEqual(self.scene(process, "move"), wanted)
            self.assertEqual(calls(self.last_report(watcher))["main.hop"], 40)

    def test_goroutines_that_have_ended_keep_no_memory(self):
        process = self.ready(self.pure(), "serve", 2000)
        watcher = self.watch("latency", "main.wait", "-p", process.pid)
        sizes = []
        for _ in range(12):
            self.assertEqual(self.scene(process, "crowd"), "done\n")
            sizes.append(memory_kb(process.pid)["RssAnon"])
        self.assertEqual(calls(self.last_report(watcher)), {"main.wait": 12 * 6000})
        self.assertLess(sizes[-1] - sizes[1], 10 * 6000 // 4)
