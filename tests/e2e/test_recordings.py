"""The flight recorder, what recordings hold beside calls, and how `report` selects from them."""

import gzip
import json
import os
import random
import signal
import struct

from harness import FIXTURES, PROBE, SOURCE, Case, calls, probe, program, run, wait_until

FLIGHT = FIXTURES / "flight"
FUNCTIONS = ["run", "serve", "step", "slow", "doze", "finale", "spin"]
PATHS = ["/even", '/<odd>"\n']


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def block(kind, data):
    return struct.pack("<II", kind, len(data)) + data


def made_recording(names, events, repeats=1, late=False):
    """An event is a name, 0 for an entry or 1 for an exit, a time in ns, and a depth."""
    def encode(time, depth):
        data = b""
        for name, kind, at, level in events:
            changes = [2 * it if it >= 0 else -2 * it - 1 for it in (at - time, depth - level)]
            data += number(4 * names.index(name) + kind) + b"".join(map(number, changes))
            time, depth = at, level
        return data

    parts = [b"PROBEREC" + struct.pack("<IIQ", 2, 24, 10**6), block(6, b"") if late else b""]
    parts += [block(1, struct.pack("<IQ", at, at) + f"m\0{name}\0".encode()) for at, name in enumerate(names)]
    parts += [block(2, bytes(4) + bytes([2, 1, 1]) + encode(0, 100))]
    parts += [block(2, bytes(4) + encode(0, events[-1][3]))] * (repeats - 1)
    return b"".join(parts) + block(3, bytes(16))


class Recorded(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "recording"

    def record(self, *words, status=0):
        result = probe("record", "-o", self.path, *words)
        self.assertEqual(result.returncode, status, result.stderr)

    def show(self, form, *words):
        result = probe("report", self.path, "--format", form, *words)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.notes = result.stderr
        return result.stdout

    def table(self, *words):
        return json.loads(self.show("json", *words))

    def events(self, *words, phase="X"):
        return [it for it in json.loads(self.show("chrome", *words))["traceEvents"] if it["ph"] == phase]

    def open_calls(self):
        return {it["thread"]: [call["name"] for call in it["calls"]] for it in self.table()["open"]}


class FlightRecorder(Recorded):
    AT_THE_END = {"flight": ["finale", "run"], 'a "dozer"': ["doze"]}

    def test_it_gives_what_led_up_to_a_crash_or_a_kill(self):
        for ending, code in ("crash", signal.SIGSEGV), ("kill", signal.SIGKILL):
            self.record(*FUNCTIONS, "--last", "16K", "--", FLIGHT, ending, 100000, status=128 + code)
            self.assertTrue(16000 < self.path.stat().st_size < 17000)
            table = self.table()
            self.assertEqual(sum(calls(table).values()) + table["earlier_calls"], 300004)
            self.assertEqual((table["complete"], table["dropped"]), (True, 0))
            self.assertIn("only the newest events", self.notes)
            self.assertEqual(self.open_calls(), self.AT_THE_END)
            paths = {line.split()[0] for line in self.show("folded").splitlines()}
            self.assertEqual(paths, {"run", "run;serve", "run;serve;step"})
        self.assertRegex(self.show("tree"), r'open at the end in thread \d+ "flight".*\n    finale\n    run\n')

    def test_open_calls_count_from_the_oldest_event_that_is_kept(self):
        self.record(*FUNCTIONS, "--last", "1K", "--", FLIGHT, "return", 50000)
        events = [it for it in self.events() if it["name"] != "doze"]
        [whole] = [it for it in events if it["name"] == "run"]
        self.assertEqual(whole["args"], {"clipped": True})
        self.assertEqual(whole["ts"], min(it["ts"] for it in events))
        self.assertGreaterEqual(next(it["dur"] for it in events if it["name"] == "slow"), 29900)

    def test_a_ring_that_never_fills_loses_nothing(self):
        self.record(*FUNCTIONS, "--last", "64M", "--", FLIGHT, "return", 300000)
        table = self.table()
        self.assertEqual((calls(table)["step"], table["earlier_calls"], self.notes), (600002, 0, ""))

    def test_the_newest_values_and_those_of_open_calls_are_kept(self):
        words = ["run(ending:str, count:s32)", "serve(id:s32, path:str)", "step", "finale", "--last", "4K"]
        self.record(*words, "--", FLIGHT, "crash", 20000, status=128 + signal.SIGSEGV)
        served = [it["args"] for it in self.events() if it["name"] == "serve"]
        self.assertEqual([(it["id"], it["path"]) for it in served],
                         [(id, PATHS[id % 2]) for id in range(20000 - len(served), 20000)])
        self.assertGreater(len(served), 30)
        self.assertIn('\n    run(ending="crash", count=20000)\n', self.show("table"))

    def test_threads_are_forgotten_by_time(self):
        """Both threads' events are mostly read in one round, in an order that says nothing."""
        for when, newest in ("before", "serve"), ("after", "spin"):
            self.record("serve", "spin", "--last", "300", "--", FLIGHT, "quietly", 100, when)
            found = calls(self.table())
            self.assertEqual(max(found, key=found.get), newest)
            self.assertLess(sum(found.values()) - found[newest], 5)

    def test_a_size_past_the_limit_is_refused(self):
        self.assert_fails(["record", "serve", "--last", "17G", "-o", self.path, "--", FLIGHT], "a size up to 16G")
        self.assertFalse(self.path.exists())

    def waiting(self):
        process = self.start(PROBE, "record", *FUNCTIONS, "--last", "8K", "-o", self.path, "--", FLIGHT, "wait", 9000,
                             start_new_session=True)
        self.assertEqual(process.stdout.readline(), "waiting\n")
        return process

    def test_it_is_written_at_ctrl_c(self):
        process = self.waiting()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
        self.assertEqual((self.open_calls(), self.table()["complete"]), (self.AT_THE_END, True))

    def test_it_is_saved_in_case_probe_is_killed_too(self):
        process = self.waiting()
        try:
            wait_until(lambda: "finale" in probe("report", self.path).stdout)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
        self.assertEqual((self.open_calls(), self.table()["complete"]), (self.AT_THE_END, False))

    def test_what_is_saved_has_the_marks(self):
        command = [program("sh"), "-c", f"while read line; do {FIXTURES / 'shared-stack'}; done"]
        process = self.start(PROBE, "record", "serve", "--last", "8K", "-o", self.path, "--", *command)

        def is_marked():
            # It is saved again only after further events.
            print(file=process.stdin, flush=True)
            return "serve may be inexact" in probe("report", self.path).stderr

        wait_until(is_marked)

    def test_no_call_is_lost_around_coroutines_jumps_or_a_filter(self):
        targets = ["schedule", "request", "slow", "quick", "attempt", "outer", "inner"]
        for words in ["coroutines"], ["throw"], ["jump"]:
            for condition in [], ["--if", "duration >= 0"]:
                command = [*targets, *condition, "--", FIXTURES / "leaving", *words]
                self.record(*command)
                whole = self.table()
                for size in 1, 40, 90:
                    self.record("--last", size, *command)
                    table = self.table()
                    self.assertEqual(sum(calls(table).values()) + table["earlier_calls"], sum(calls(whole).values()))
                    self.assertNotIn("unseen_switches", table)
                    self.assertEqual(table["open"], [])


class Contents(Recorded):
    def test_values_are_those_that_trace_shows(self):
        words = ["serve(id:x32, path:str) -> s32", "scale -> f64"]
        for condition in [], ["--if", "retval != 6"]:
            command = [*condition, "--", FLIGHT, "return", 5]
            self.record(*words, *command)
            traced = [{**it["args"], "retval": it["retval"]} for it in self.trace(*words, *command)]
            self.assertEqual([it["args"] for it in self.events()], traced)
        self.assertEqual(traced[-1], {"verb": "PUT", "size": {"width": 2, "height": 3}, "factor": 0.5, "retval": 3.5})

    def test_markers_are_moments_within_their_calls(self):
        for spec in "", "(id:s32)":
            self.record("serve", f"usdt:flight:served{spec}", "--", FLIGHT, "return", 3)
            marks = self.events(phase="i")
            self.assertEqual([it.get("args") for it in marks], [{"id": id} if spec else None for id in range(3)])
            for mark, call in zip(marks, self.events()):
                self.assertTrue(call["ts"] <= mark["ts"] <= call["ts"] + call["dur"] + 0.001)
            self.assertRegex(self.show("tree"), r" 3  serve\n +0 ns +0 ns +3    usdt:flight:served\n")

    def test_a_trace_names_processes_and_threads(self):
        self.record(*FUNCTIONS, "--", FLIGHT, "return", 1)
        names = {(it["name"], it["pid"] == it["tid"]): it["args"]["name"] for it in self.events(phase="M")}
        self.assertEqual([names["process_name", True], names["thread_name", True], names["thread_name", False]],
                         ["flight", "flight", 'a "dozer"'])

    def test_a_recording_of_version_2_opens_whole(self):
        self.path = SOURCE / "tests/fixtures/version-2.rec"
        table = self.table()
        self.assertEqual((table["complete"], sum(calls(table).values()) + table["earlier_calls"]), (True, 205))
        self.assertEqual({it["name"]: it.get("args") for it in self.events()}["serve"],
                         {"id": "0x31", "path": PATHS[1], "retval": 57})

    def test_damage_gives_a_note_and_sound_output(self):
        targets = ["serve(id:s32, path:str)", "scale()", "usdt:flight:served"]
        self.record(*targets, "--last", "300", "--", FLIGHT, "return", 50)
        whole, choose = self.path.read_bytes(), random.Random(1)
        for size in choose.sample(range(24, len(whole)), 10):
            self.path.write_bytes(whole[:size])
            self.events()
            self.assertRegex(self.notes, r"cut off or damaged after byte \d+")
            self.path.write_bytes(whole[:size] + choose.randbytes(1) + whole[size + 1 :])
            self.events()


class Selection(Recorded):
    # main lasts from 0 to 1000 ns. It calls a, which calls c; and then b, and c.
    EVENTS = [("main", 0, 0, 0), ("a", 0, 100, 1), ("c", 0, 200, 2), ("c", 1, 250, 2), ("a", 1, 500, 1),
              ("b", 0, 600, 1), ("b", 1, 800, 1), ("c", 0, 900, 1), ("c", 1, 910, 1), ("main", 1, 1000, 0)]

    def setUp(self):
        super().setUp()
        self.path.write_bytes(made_recording(["main", "a", "b", "c"], self.EVENTS))

    def folded(self, *words):
        return {path: int(ns) for path, ns in map(str.split, self.show("folded", *words).splitlines())}

    def spans(self, *words):
        return sorted((it["name"], round(it["ts"] * 1000), round(it["dur"] * 1000)) for it in self.events(*words))

    def assert_selects(self, words, folded, spans):
        self.assertEqual(self.folded(*words), folded)
        self.assertEqual(self.spans(*words), spans)
        rows = {row["name"]: (row["calls"], row["total_ns"]) for row in self.table(*words)["functions"]}
        self.assertEqual(rows, {name: (sum(it[0] == name for it in spans), sum(it[2] for it in spans if it[0] == name))
                                for name, _, _ in spans})
        self.assertEqual(len(self.show("tree", *words).splitlines()), 1 + len(folded))
        self.assertEqual(self.show("svg", *words).count("<g "), 1 + len(folded))

    def test_an_excluded_function_is_as_if_it_was_not_probed(self):
        self.assert_selects(["--exclude", "a", "--exclude", "m:b*"], {"main": 940, "main;c": 60},
                            [("c", 200, 50), ("c", 900, 10), ("main", 0, 1000)])
        self.show("table", "--exclude", "d")
        self.assertIn("--exclude d matches no function", self.notes)

    def test_short_calls_give_their_time_to_their_callers(self):
        self.assert_selects(["--min-duration", "50ns"], {"main": 400, "main;a": 350, "main;a;c": 50, "main;b": 200},
                            [("a", 100, 400), ("b", 600, 200), ("c", 200, 50), ("main", 0, 1000)])

    def test_a_time_range_clips_calls(self):
        self.assert_selects(["--since", "300ns", "--before", "650ns"], {"main": 100, "main;a": 200, "main;b": 50},
                            [("a", 300, 200), ("b", 600, 50), ("main", 300, 350)])
        self.assertEqual(self.spans("--since", "5"), [])
        self.assertIn("--since lies past the recording's last call", self.notes)
        self.spans("--since", "950ns")
        self.assertNotIn("--since", self.notes)

    def test_top_keeps_the_heaviest(self):
        self.assert_selects(["--top", "2"], {"main": 600, "main;a": 400}, [("a", 100, 400), ("main", 0, 1000)])
        self.assertEqual(self.table("--top", "3")["more_functions"], 1)

    def test_pprof_reads_a_report(self):
        profile = self.folder / "profile"
        self.show("pprof", "--exclude", "b", "-o", profile)
        self.assertIn(b"nanoseconds", gzip.decompress(profile.read_bytes()))
        listing = run(program("go"), "tool", "pprof", "-top", "-unit=ns", profile, env={"HOME": str(self.folder)})
        lines = map(str.split, listing.stdout.splitlines())
        rows = {it[5]: (it[0], it[3]) for it in lines if len(it) == 6 and "%" in it[1]}
        self.assertEqual(rows, {"main": ("590ns", "1000ns"), "a": ("350ns", "400ns"), "c": ("60ns", "60ns")})

    def test_memory_does_not_grow_with_the_calls_of_a_trace(self):
        def peak(repeats, late):
            events = [("a", kind, 10 * at + 5 * kind, 0) for at in range(1, 5000) for kind in (0, 1)]
            self.path.write_bytes(made_recording(["a"], events, repeats, late))
            report = self.start(PROBE, "report", self.path, "--format", "chrome", text=False)
            for _ in range(repeats // 2):
                report.stdout.read(5000 * 100)
            with open(f"/proc/{report.pid}/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

        for late in False, True:
            self.assertLess(peak(100, late), peak(4, late) + 2000)


class Marks(Recorded):
    def write(self, data):
        whole, end = made_recording(["f", "g"], [("f", 0, 1, 1), ("f", 1, 2, 1)]), block(3, bytes(16))
        self.path.write_bytes(whole.removesuffix(end) + block(9, data) + end)

    def test_an_excluded_function_has_none(self):
        self.write(b"m\0f\0why\0")
        self.assertEqual(self.table("--exclude", "g")["inexact"], [{"module": "m", "name": "f", "reason": "why"}])
        self.assertNotIn("inexact", self.table("--exclude", "f"))

    def test_a_damaged_one_ends_the_file(self):
        for data in b"", b"m\0f\0", b"m\0f\0why":
            self.write(data)
            table = self.table()
            self.assertEqual((calls(table), table["complete"], table.get("inexact")), ({"f": 1}, False, None))
