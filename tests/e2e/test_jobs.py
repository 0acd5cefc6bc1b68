"""Each job of the command, on real programs and on one whose calls are known."""

import json
import os
import platform
import re
import resource
import struct
import time
from xml.etree import ElementTree

from harness import FIXTURES, PROBE, SOURCE, SUBJECT, Case, calls, probe, program, run

TAKES = "takes(small:s32, real:f64, text:str, single:f32, pair:ptr, large:u64, n:s32=[pair], inner:str=[pair+8]) -> f64"


def inside_of_top():
    listing = run(program("objdump"), "-d", "--disassemble=top", SUBJECT).stdout
    addresses = [int(found, 16) for found in re.findall(r"^ +([0-9a-f]+):\t[0-9a-f ]+\t\S", listing, re.MULTILINE)]
    return f"top+{addresses[4] - addresses[0]}"


class Count(Case):
    def test_all_of_libc_under_grep(self):
        command = [program("grep"), "-c", "root", "/etc/passwd"]
        result = probe("count", "libc:*", "--", *command)
        self.assertEqual((result.stdout, result.returncode), (run(*command).stdout, 0))
        self.assertRegex(result.stderr, r"\n +1  libc.so.6:__libc_start_main\n")
        self.assertRegex(result.stderr, r"\n +1  libc.so.6:write\n")

    def test_json_has_the_contracts_keys(self):
        report = self.report("count", "work", "top", "--", SUBJECT, "work", 1000)
        self.assertEqual(list(report), ["version", "functions", "skipped", "unprobed", "missed", "dropped"])
        self.assertEqual(list(report["functions"][0]), ["module", "name", "address", "calls"])
        self.assertEqual(calls(report), {"work": 1000, "top": 0})

    def test_overlapping_targets_count_once_and_excludes_drop(self):
        report = self.report("count", "work", "[wtm][oi]*", "--exclude", "mid*", "--", SUBJECT, "tree")
        self.assertEqual(calls(report), {"work": 9, "top": 4})

    def test_an_exclude_means_all_of_its_target(self):
        report = self.report("count", "usdt:*:*", "--exclude", "usdt:one:go", "--", SUBJECT, "markers")
        self.assertEqual(calls(report), {"usdt:two:go": 1})
        inside = inside_of_top()
        report = self.report("count", "top", inside, "--exclude", inside, "--", SUBJECT, "tree")
        self.assertEqual(calls(report), {"top": 4})
        script = f"cd /; {SUBJECT} tree"
        words = ["./subject:top", "./subject:work", "--exclude", "./subject:work", "--", program("sh"), "-c", script]
        self.assertEqual(calls(self.report("count", *words, cwd=FIXTURES)), {"top": 4})

    def test_filters_go_by_what_trace_shows(self):
        spec = TAKES.replace("inner:str=[pair+8]", "bits:f32=large, padding:s32=[pair+4]")
        for test, expected in (
            ("single == 0.1 && -0.1 != single", 1),
            ("bits == 1.5", 1),
            ("padding == 4 && !pair", 0),
            ("n", 5),
        ):
            report = self.report("count", spec, "--if", test, "--", SUBJECT, "values")
            self.assertEqual(calls(report), {"takes": expected}, test)

    def test_our_own_calls_are_not_counted(self):
        report = self.report("count", "libc:*", "--", SUBJECT, "work", 1)
        for name in ("malloc", "mmap", "mprotect", "open", "write", "dl_iterate_phdr"):
            self.assertNotIn(name, calls(report))
        self.assertEqual(report["missed"], 0)

    def test_traps_count_the_same(self):
        self.assertEqual(calls(self.report("count", "work", "--trap", "--", SUBJECT, "work", 50)), {"work": 50})

    def test_filters(self):
        for spec, test, expected in (
            ("work", "arg0 >= 90", 10),
            ("work(n:s64)", "n & 1 == 1 && !(n > 9)", 5),
            ("work -> s64", "retval == 5 || retval == 0x10", 2),
            ("work", "duration > 10s", 0),
        ):
            report = self.report("count", spec, "--if", test, "--", SUBJECT, "work", 100)
            self.assertEqual(calls(report), {"work": expected}, test)


class Latency(Case):
    def test_percentiles_agree_with_the_programs_own_clock(self):
        path = self.folder / "out"
        result = probe("latency", "spin", "--format", "json", "-o", path, "--", SUBJECT, "spin")
        own = sorted(map(int, result.stdout.split()))
        [row] = json.loads(path.read_text())["functions"]
        self.assertEqual(row["calls"], 200)
        self.assertAlmostEqual(row["p50_ns"] / own[99], 1, delta=0.03)
        # The probe's interval holds the program's, and a preemption may fall between the two.
        self.assertGreater(row["p99_ns"], own[197] * 0.97)
        self.assertGreaterEqual(row["max_ns"], row["p99_ns"])
        self.assertGreater(row["total_ns"], sum(own) * 0.99)

    def test_text_has_a_histogram_and_intervals_print_as_it_goes(self):
        text = self.output("latency", "nanosleep", "-i", "0.05", "--", program("sh"), "-c", "sleep 0.1; sleep 0.2")
        self.assertGreater(text.count("p99"), 2)
        self.assertRegex(text, r"ms \.\. +[\d.]+ ms +1 \|#+")


class Trace(Case):
    def test_python_opens_files(self):
        lines = self.trace(
            "libc:open64(path:str, flags:x32) -> s32", "--", program("python3"), "-c", "open('/no/such')", status=1
        )
        [failed] = [line for line in lines if line["args"]["path"] == "/no/such"]
        self.assertEqual((failed["retval"], failed["errno"], failed["args"]["flags"]), (-1, "ENOENT", "0x80000"))
        self.assertEqual((failed["module"], failed["name"], failed["pid"]), ("libc.so.6", "open64", failed["tid"]))
        self.assertTrue(all(line["errno"] is None for line in lines if line["retval"] >= 0))

    def test_values_in_json(self):
        lines = self.trace(TAKES, "--", SUBJECT, "values")
        first, bad, null, longest, too_long, at_edge = (line["args"] for line in lines)
        del first["pair"]
        self.assertEqual(
            first,
            {
                "small": -1,
                "real": 0.1,
                "text": 'a"\n\x01\\xff\xe9',
                "single": 2.5,
                "large": str(2**64 - 1),
                "n": -9,
                "inner": "inner",
            },
        )
        self.assertEqual(lines[0]["retval"], 0.25)
        self.assertEqual((bad["text"], bad["n"]), ("<bad pointer 0x10>", "<bad pointer 0x0>"))
        self.assertIsNone(null["text"])
        self.assertEqual((longest["text"], "truncated" in lines[3]), ("x" * 4096, False))
        self.assertEqual((too_long["text"], lines[4]["truncated"]), ("y" * 4096 + "...", ["text"]))
        self.assertEqual(at_edge["text"], "zzz...")

    def test_values_in_text(self):
        text = self.output("trace", TAKES, "--if", 'text ~ "a*"', "--", SUBJECT, "values")
        self.assertRegex(
            text,
            r'^ +\d\.\d{6} +\d+ +[\d.]+ [num]s  takes\(small=-1, real=0.1, text="a\\"\\n\\x01\\xffé", .*\) = 0.25\n$',
        )

    def test_buffers_sized_by_an_argument_and_by_the_result(self):
        lines = self.trace(
            "libc:read(fd:s32, data:buf[retval]) -> s64", "libc:write(fd:s32, data:buf[n], n:u64) -> s64",
            "--if", "fd < 2 && retval > 0", "--", program("grep"), "b", input="a\nb\n",
        )  # fmt: skip
        self.assertEqual([line["args"]["data"] for line in lines], ["a\nb\n", "b\n"])

    def test_a_function_that_cannot_be_return_probed_is_traced_at_entry(self):
        lines = self.trace("libc:_setjmp(buffer:ptr)", "--", SUBJECT, "tree")
        self.assertEqual([(line["name"], line["duration_ns"]) for line in lines], [("_setjmp", None)] * 2)

    def test_a_function_that_reads_its_caller_is_timed(self):
        [line] = self.trace("libc:dlopen(path:str)", "--", SUBJECT, "plugin", FIXTURES / "libplugin1.so")
        self.assertEqual(line["args"]["path"], str(FIXTURES / "libplugin1.so"))
        self.assertGreater(line["duration_ns"], 0)

    def test_pythons_markers(self):
        if "stapsdt" not in run(program("grep"), "-a", "-o", "-m1", "stapsdt", program("python3")).stdout:
            self.skipTest("this python3 has no markers")
        lines = self.trace(
            "usdt:python:gc__start(generation:s32)", "--", program("python3"), "-c", "import gc; gc.collect(1)"
        )
        self.assertIn(1, [line["args"]["generation"] for line in lines])

    def test_a_flood_of_calls_loses_nothing(self):
        self.assertEqual(self.output("trace", "work(n:u32)", "--", SUBJECT, "work", 200000).count("\n"), 200000)

    def test_a_slow_reader_loses_nothing(self):
        # It takes over a second for each ringful, but never stands still for one.
        tracer = self.start(PROBE, "trace", "work(n:u32)", "--", SUBJECT, "work", 100000)
        lines = 0
        for _ in range(12):
            lines += tracer.stderr.read(80000).count("\n")
            time.sleep(0.2)
        self.assertEqual(lines + tracer.stderr.read().count("\n"), 100000)


class Stacks(Case):
    def test_folded_stacks_are_exact(self):
        text = self.output("stacks", "work", "--format", "folded", "--", SUBJECT, "tree")
        # On ppc64, _start jumps to __libc_start_main and leaves no frame.
        root = "__libc_start_main" if platform.machine() == "ppc64le" else "_start"
        self.assertRegex(text, rf"^{root};.*;main;do_tree;top;middle;work 6\n{root};.*;main;do_tree;top;work 3\n$")

    def test_a_library_that_was_opened_by_a_relative_path(self):
        script = f"cd {FIXTURES} && {SUBJECT} plugin ./libplugin1.so"
        text = self.output("stacks", "libplugin1:*", "--format", "folded", "--", program("sh"), "-c", script)
        self.assertIn(";plugin_work;", text)

    def test_sqlite_as_text_and_as_a_flame_graph(self):
        command = ["--", program("sqlite3"), ":memory:", "select 1"]
        self.assertRegex(self.output("stacks", "malloc", *command), r"(?s)^\d+ calls \(.*\n    malloc\n.*    sqlite3_")
        graph = ElementTree.fromstring(self.output("stacks", "malloc", "--format", "svg", *command))
        titles = [title.text for title in graph.iter("{http://www.w3.org/2000/svg}title")]
        total = calls(self.report("count", "malloc", *command))["malloc"]
        self.assertEqual(titles[0], f"all ({total} calls, 100.0%)")


class Record(Case):
    def record(self, *words):
        path = self.folder / "recording"
        self.assertEqual(probe("record", "-o", path, *words).returncode, 0)
        return path

    def test_stripped_grep_in_every_view(self):
        command = ["--", program("grep"), "root", "/etc/passwd"]
        path = self.record("*", *command)
        table = json.loads(probe("report", path, "--format", "json").stdout)
        counted = calls(self.report("count", "*", *command))
        self.assertTrue(table["complete"])
        self.assertGreater(len(calls(table)), 30)
        self.assertEqual(calls(table), {name: counted[name] for name in calls(table)})
        events = json.loads(probe("report", path, "--format", "chrome").stdout)["traceEvents"]
        self.assertEqual(sum(event["ph"] == "X" for event in events), sum(calls(table).values()))
        folded = sum(int(line.split()[-1]) for line in probe("report", path, "--format", "folded").stdout.splitlines())
        self.assertAlmostEqual(folded / sum(row["self_ns"] for row in table["functions"]), 1, delta=0.01)
        ElementTree.fromstring(probe("report", path, "--format", "svg").stdout)

    def test_the_tree_survives_longjmp(self):
        text = probe("report", self.record("top", "middle", "work", "--", SUBJECT, "tree")).stdout
        rows = sorted((line[34:], int(line[20:32])) for line in text.splitlines()[1:])
        self.assertEqual(rows, [("    work", 6), ("  middle  (1 unfinished)", 4), ("  work", 3),
                                ("top  (1 unfinished)", 4)])

    def test_a_call_takes_at_most_12_bytes_and_a_cut_file_opens(self):
        path = self.record("work", "--", SUBJECT, "work", 1000000)
        whole = path.read_bytes()
        self.assertLess(len(whole), 12 * 1000000)
        self.assertEqual(calls(json.loads(probe("report", path, "--format", "json").stdout)), {"work": 1000000})
        path.write_bytes(whole[: len(whole) // 2])
        result = probe("report", path, "--format", "json")
        self.assertIn("cut off", result.stderr)
        self.assertAlmostEqual(calls(json.loads(result.stdout))["work"], 500000, delta=100000)

    def test_large_numbers_and_long_calls_are_kept(self):
        # After so many functions an index takes three bytes, and these calls last past two bytes of ticks.
        targets, path = ["libc:*", "libm:*", "spin", "work"], self.folder / "recording"
        environment = {**os.environ, "LD_PRELOAD": "libm.so.6"}
        for job, name, count in ((["work", 1000], "work", 1000), (["spin"], "spin", 200)):
            result = probe("record", "-o", path, *targets, "--", SUBJECT, *job, env=environment)
            table = json.loads(probe("report", path, "--format", "json").stdout)
            self.assertEqual(calls(table)[name], count)
        [total] = [row["total_ns"] for row in table["functions"] if row["name"] == "spin"]
        self.assertGreater(total, 0.99 * sum(map(int, result.stdout.split())))

    def test_a_terminal_is_shown_progress(self):
        path = self.record("work", "--", SUBJECT, "work", 300000)
        screen, terminal = os.openpty()
        self.addCleanup(os.close, screen)
        reader = self.start(PROBE, "report", path, "--format", "chrome", stderr=terminal)
        os.close(terminal)
        # The report waits on its output meanwhile.
        reader.stdout.read(1)
        time.sleep(0.3)
        reader.stdout.read()
        self.assertRegex(os.read(screen, 4096), rb"reading, \d+%")

    def test_version_1_opens_whole(self):
        result = probe("report", SOURCE / "tests/fixtures/version-1.rec", "--format", "json")
        released = json.loads((SOURCE / "tests/fixtures/version-1.json").read_text())
        jumped_over = {"top": 1, "middle": 1, "work": 0}
        functions = [{**function, "unfinished": jumped_over[function["name"]]} for function in released["functions"]]
        self.assertEqual(json.loads(result.stdout), {**released, "functions": functions, "unprobed": []})

    def test_what_follows_a_recording_is_pointed_out(self):
        path = self.record("work", "--", SUBJECT, "work", 1)
        self.assertEqual(probe("report", path).stderr, "")
        path.write_bytes(2 * path.read_bytes())
        self.assertIn("the rest is not shown", probe("report", path).stderr)

    def test_other_files_are_refused(self):
        path = self.folder / "file"
        for content, message in (
            (b"", "empty"),
            (b"x" * 40, "not a recording"),
            (struct.pack("<8sIIQ", b"PROBEREC", 9, 24, 1), "version 9"),
        ):
            path.write_bytes(content)
            self.assert_fails(["report", path], message)

    def test_a_limit_on_file_size_cuts_the_recording(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000))

        path = self.folder / "recording"
        result = probe("record", "work", "-o", path, "--", SUBJECT, "work", 500000, preexec_fn=limit)
        self.assertRegex(result.stderr, r"dropped \d+ events.*\n.*File too large")
        self.assertGreater(calls(json.loads(probe("report", path, "--format", "json").stdout))["work"], 5000)

    def test_a_full_disk_is_reported_and_the_program_finishes(self):
        result = self.assert_fails(["record", "work", "-o", "/dev/full", "--", SUBJECT, "work", 1000], "No space left")
        self.assertIn("dropped 2001 events", result.stderr)


class Inject(Case):
    def results(self, *words):
        script = "import os; print(*(int(os.getppid() == 0) for _ in range(40)), sep='')"
        return probe(
            "inject", "libc:getppid", "--return", "0", *words, "--", program("python3"), "-S", "-c", script
        ).stdout.strip()

    def test_grep_sees_a_full_disk(self):
        result = probe(
            "inject",
            "libc:write",
            "--return",
            "-1",
            "--errno",
            "ENOSPC",
            "--when",
            "1",
            "--",
            program("grep"),
            "root",
            "/etc/passwd",
        )
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("No space left on device", result.stderr)

    def test_which_calls(self):
        self.assertEqual(self.results("--when", "3"), "001" + "0" * 37)
        self.assertEqual(self.results("--when", "3+"), "00" + "1" * 38)
        seeded = self.results("--chance", "50%", "--seed", "7")
        self.assertTrue(10 < seeded.count("1") < 30)
        self.assertEqual(self.results("--chance", "0.5", "--seed", "7"), seeded)
        self.assertNotEqual(self.results("--chance", "0.5", "--seed", "8"), seeded)

    def test_a_floating_point_result(self):
        script = "import math; print(math.log1p(0.5))"
        result = probe("inject", "libm:log1p -> f64", "--return", "-7", "--", program("python3"), "-S", "-c", script)
        self.assertEqual(result.stdout, "-7.0\n")

    def test_only_a_function_can_be_made_to_return(self):
        for target in (inside_of_top(), "usdt:one:go"):
            self.assert_fails(["inject", target, "--return", "1", "--", SUBJECT, "tree"], "needs a function's entry")

    def test_a_delay(self):
        script = "import os, time; t = time.monotonic(); os.getppid(); print(time.monotonic() - t)"
        result = probe("inject", "getppid", "--delay", "200ms", "--", program("python3"), "-S", "-c", script)
        self.assertGreaterEqual(float(result.stdout), 0.2)


class LoadAndList(Case):
    def test_the_example_handlers(self):
        result = probe("load", FIXTURES / "handlers.so", "--", program("sqlite3"), ":memory:", "select 1")
        self.assertEqual(result.stdout, "1\n")
        self.assertRegex(result.stderr, r"^malloc: \d{3,} calls for \d+ bytes\n$")
        self.assert_fails(["load", "/etc/passwd", "--", SUBJECT, "work"], "ELF")

    def test_a_file_lists_as_it_does_at_start_up(self):
        on_file = json.loads(probe("list", f"{SUBJECT}:*", "--format", "json").stdout)
        running = json.loads(probe("list", "*", "--format", "json", "--", SUBJECT, "end", 9).stdout)
        self.assertEqual(on_file, running)
        self.assertIn(("work", "branch"), [(row["name"], row["method"]) for row in on_file["functions"]])

    def test_a_folder_does_not_hide_a_program(self):
        (self.folder / "grep").mkdir()
        self.assertIn("grep:", probe("list", "grep:*", cwd=self.folder).stdout)

    def test_skipped_functions_have_reasons(self):
        report = json.loads(probe("list", "libc:execv[e]", "libc:getppid", "--trap", "--format", "json").stdout)
        self.assertEqual([(row["name"], row["method"]) for row in report["functions"]], [("getppid", "trap")])
        self.assertIn("signals blocked", report["skipped"][0]["reason"])
