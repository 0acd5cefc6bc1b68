"""probe heap, on a program whose allocations are known, and beside valgrind and pprof on real ones."""

import json
import os
import re
import signal
import sysconfig
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import FIXTURES, PROBE, SOURCE, Case, program, run

HEAPS = FIXTURES / "heaps"
VALUES = ("allocations", "bytes", "leaked_allocations", "leaked_bytes")
POOL = ["--alloc", "pool_get(_, size:u64)", "--free", "pool_put(_, block:ptr)"]


def under(report, function, names=VALUES):
    return tuple(sum(row[name] for row in report["stacks"] if function in row["frames"]) for name in names)


def line_of(mark):
    lines = (SOURCE / "tests/fixtures/heaps.cc").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if mark in line)


def with_jemalloc():
    path = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libjemalloc.so.2")
    if not path.exists():
        raise unittest.SkipTest("jemalloc is not installed")
    return [program("env"), f"LD_PRELOAD={path}"]


class HeapCase(Case):
    def heap(self, *words, **options):
        report = self.report("heap", *words, **options)
        self.assert_whole(report)
        return report

    def assert_whole(self, report):
        self.assertEqual([report[name] for name in ("missed", "dropped", "skipped", "unprobed")], [0, 0, [], []])
        for name in (*VALUES, "peak_bytes"):
            self.assertEqual(sum(row[name] for row in report["stacks"]), report[name])


class Allocators(HeapCase):
    def check_family(self, *command):
        report = self.heap("--", *command, "family")
        self.assertEqual(under(report, "freed_family"), (18, 2031, 0, 0))
        self.assertEqual(under(report, "leaked_family"), (18, 2031, 18, 2031))
        innermost = {row["frames"][0].partition("(")[0] for row in report["stacks"] if "cxx_family" in row["frames"]}
        self.assertEqual(innermost, {"operator new", "operator new[]"})

    def check_odd_calls(self, *command):
        report = self.heap("--", *command, "odd")
        self.assertEqual(under(report, "failures"), (1, 77, 1, 77))
        self.assertEqual(under(report, "resizes"), (3, 1510, 0, 0))
        return report

    def test_each_block_of_glibc_and_libstdcxx_counts_once(self):
        self.check_family(HEAPS)

    def test_jemalloc(self):
        self.check_family(*with_jemalloc(), HEAPS)
        self.check_odd_calls(*with_jemalloc(), HEAPS)

    def test_an_allocator_that_is_linked_statically(self):
        self.check_family(FIXTURES / "heaps-own-malloc")
        self.check_odd_calls(FIXTURES / "heaps-own-malloc")

    def test_failures_resizes_and_what_a_failed_new_leads_to(self):
        report = self.check_odd_calls(HEAPS)
        self.assertEqual(under(report, "on_full_heap"), (1, 33, 1, 33))
        self.assertEqual(under(report, "__cxa_allocate_exception", ["allocations", "leaked_bytes"]), (1, 0))
        self.assertEqual(under(report, "after_throwing", ["leaked_bytes"]), (33 + 44,))

    def test_a_pool_by_specs_or_by_its_parameters(self):
        for words in (POOL, ["--alloc", "pool_get", "--free", "pool_put"]):
            report = self.heap(*words, "--", HEAPS, "pool")
            self.assertEqual(tuple(report[name] for name in VALUES), (12, 855, 3, 330))
            self.assertEqual(report["peak_bytes"], 335)

    def test_no_allocation_gets_a_hint(self):
        hint = "no call of an --alloc function returned a block"
        self.assertIn(hint, run(PROBE, "heap", *POOL, "--", HEAPS, "odd").stderr)
        self.assertNotIn(hint, run(PROBE, "heap", *POOL, "--", HEAPS, "pool").stderr)

    def test_a_pool_that_resizes(self):
        resize = "pool_resize(_, block:ptr, count:s32, size:u64)"
        report = self.heap(*POOL, "--alloc", resize, "--", HEAPS, "pool")
        self.assertEqual(tuple(report[name] for name in (*VALUES, "peak_bytes")), (12, 855, 3, 330, 330))
        self.assertEqual(report["stacks"][0]["frames"][:2], ["pool_resize", "use_pool"])

    def test_a_return_that_is_missed_hides_no_later_block(self):
        """The first call leaves by a tail call of a function that must see its real caller."""
        source = """
            #define KEEP __attribute__((noinline))
            char blocks[16];
            void *volatile seen;
            KEEP void *slow_get(long size) { seen = __builtin_return_address(0); return blocks; }
            KEEP void *pool_get(long size) { return size == 1 ? slow_get(size) : blocks + size; }
            int main(int count, char **words) { for (long i = count; i < count + 5; i++) seen = pool_get(i); }
        """
        built = run(program("cc"), "-O2", "-xc", "-", "-o", self.folder / "pool", input=source)
        self.assertEqual(built.returncode, 0, built.stderr)
        report = self.report("heap", "--alloc", "pool_get(size:u64)", "--", self.folder / "pool")
        self.assertEqual((report["allocations"] + report["missed"], report["bytes"] + report["missed"]), (5, 15))

    def test_wrong_words(self):
        for words, message in (
            (["malloc"], "heap takes no target"),
            (["--free", "pool_put"], "--free goes with --alloc"),
            (["--alloc", "pool_get(_, bytes:u64)"], "must be named size"),
            ([*POOL[:3], "pool_put(_, p:ptr)"], "must be named block"),
            (["--alloc", "use_pool"], "size"),
            (["--alloc", "pool_get", "--free", "pool_get"], "given twice"),
            (["--alloc", "no_such_pool(size:u64)"], "no_such_pool"),
            (["-i", "1", "--format", "pprof"], "go with the formats text and json"),
        ):
            self.assert_fails(["heap", *words, "--", HEAPS, "pool"], message)


class Processes(HeapCase):
    def test_each_stack_has_its_share_of_the_overall_peak(self):
        report = self.heap("--", HEAPS, "peak")
        self.assertEqual([under(report, name, ["peak_bytes"])[0] for name in ("early", "late")], [3000000, 2000000])

    def test_threads_that_free_and_resize_each_others_blocks(self):
        report = self.heap("--", HEAPS, "threads", 20000)
        self.assertEqual(under(report, "trade"), (120000, 80000 * 24 + 40000 * 2000, 16, 16 * 24))
        self.assertLessEqual(under(report, "trade", ["peak_bytes"])[0], 16 * 24 + 4 * 2000)

    def test_a_child_has_a_heap_of_its_own(self):
        report = self.heap("--", HEAPS, "forks")
        self.assertEqual(under(report, "early"), (2, 1200, 1, 1000))
        self.assertEqual(under(report, "late"), (3, 600, 3, 600))
        self.assertEqual(report["processes"], 4)

    def test_programs_in_a_row_add_up_but_for_the_peak(self):
        report = self.heap("--", "sh", "-c", f"{HEAPS} peak; exec {HEAPS} peak")
        self.assertEqual(under(report, "peak", ["leaked_bytes", "peak_bytes"]), (9000000, 5000000))

    def test_a_library_in_the_place_of_another(self):
        plugins = [FIXTURES / f"heap-plugin{words}.so" for words in (40, 80) * 4]
        rows = self.heap("--", HEAPS, "plugins", *plugins)["stacks"]
        found = [(row["frames"][:4], row["bytes"]) for row in rows if "plugin_allocate" in row["frames"]]
        self.assertEqual(found, [(["malloc", "plugin_allocate", "use_plugins", "main"], 480)])

    def test_a_process_that_is_killed(self):
        report = self.heap("--", HEAPS, "killed", status=128 + signal.SIGKILL)
        self.assertEqual(under(report, "late"), (1, 123, 1, 123))

    def ask(self, server, size):
        print(size, file=server.stdin, flush=True)
        self.assertEqual(server.stdout.readline(), "ready\n")

    def test_a_running_process_and_what_grows_in_it(self):
        server = self.start(HEAPS, "serve")
        server.stdout.readline()
        for _ in range(2):
            session = self.start(PROBE, "heap", "-p", server.pid, "-i", "0.02", "--format", "json", "-o", "-")
            reports = map(json.loads, session.stdout)
            next(reports)
            for size, held in ((700, 700), (50, 750)):
                self.ask(server, size)
                grown = next(report for report in reports if report["grown_bytes"])
                self.assertEqual(under(grown, "late", ["grown_bytes", "leaked_bytes"]), (size, held))
            session.send_signal(signal.SIGINT)
            *_, last = reports
            self.assert_whole(last)
            self.assertEqual(tuple(last[name] for name in (*VALUES, "peak_bytes")), (2, 750, 2, 750, 750))

    def test_intervals_in_text_show_only_what_has_grown(self):
        server = self.start(PROBE, "heap", "-i", "0.02", "--", HEAPS, "serve")
        server.stdout.readline()
        next(line for line in server.stderr if line.startswith("    early"))
        self.ask(server, 700)
        next(line for line in server.stderr if line.startswith("+700 bytes; holding 700 bytes in 1 block;"))
        rest = "".join(iter(server.stderr.readline, "\n"))
        self.assertRegex(rest, r"\A    malloc\n    inlined_helper .*\n    late ")
        self.assertRegex(server.stderr.readline(), r"^in all: \+\d+ bytes; holding ")


class Formats(HeapCase):
    def test_text_is_ranked_by_the_weight(self):
        for weight, function in (("leaked", "late"), ("peak", "early"), ("bytes", "late")):
            text = self.output("heap", "--weight", weight, "--top", "1", "--", HEAPS, "peak")
            self.assertEqual(re.findall(r"(?m)^    (early|late) ", text), [function])
            self.assertRegex(text, r"\n1 of \d+ stacks; --top N shows more\n")

    def test_frames_have_lines_and_inlined_functions(self):
        inner, outer = line_of("INNER LINE"), line_of("OUTER LINE")
        self.assertIn(
            "leaked 4500000 bytes in 1 block; peak 0; 1 allocation of 4500000 bytes\n    malloc\n"
            f"    inlined_helper  heaps.cc:{inner} (inlined)\n    late  heaps.cc:{outer}\n",
            self.output("heap", "--", HEAPS, "peak"),
        )
        row = self.heap("--", HEAPS, "peak")["stacks"][0]
        self.assertEqual(row["frames"][:4], ["malloc", "inlined_helper", "late", "peak"])
        self.assertTrue(os.path.samefile(row["sources"][1]["file"], SOURCE / "tests/fixtures/heaps.cc"))
        # peak() calls late() from two lines, and JSON has one row for both.
        places = [(source["line"], "inlined" in source) for source in row["sources"][1:4]]
        self.assertEqual(places, [(inner, True), (outer, False), (None, False)])

    def test_graphs_are_weighed(self):
        for weight, value in (("leaked", 4500000), ("peak", 2000000), ("bytes", 6500000), ("allocations", 2)):
            folded = self.output("heap", "--format", "folded", "--weight", weight, "--", HEAPS, "peak")
            self.assertIn(f";main;peak;late;inlined_helper;malloc {value}\n", folded)
        svg = ElementTree.fromstring(self.output("heap", "--format", "svg", "--", HEAPS, "peak"))
        self.assertTrue(any(title.text.startswith("late (4500000 bytes,") for title in svg.findall(".//{*}title")))

    def test_pprof_opens_it_with_no_binary_at_hand(self):
        go, path, copy = program("go"), self.folder / "heap.pb.gz", self.folder / "gone"
        copy.write_bytes(HEAPS.read_bytes())
        copy.chmod(0o700)
        self.assertEqual(run(PROBE, "heap", "--format", "pprof", "-o", path, "--", copy, "peak").returncode, 0)
        copy.unlink()
        raw = run(go, "tool", "pprof", "-raw", path)
        self.assertEqual((raw.returncode, raw.stderr), (0, ""))
        types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]"
        self.assertIn(types, raw.stdout.splitlines())
        self.assertRegex(raw.stdout, r"\n +1 +4500000 +1 +4500000:")
        traces = run(go, "tool", "pprof", "-traces", "-lines", "-unit", "B", path).stdout
        self.assertIn("File: gone\n", traces)
        self.assertRegex(
            traces,
            rf"4500000B +malloc\n +inlined_helper \S+heaps.cc:{line_of('INNER LINE')} \(inline\)\n"
            rf" +late \S+heaps.cc:{line_of('OUTER LINE')}\n",
        )


class BesideValgrind(HeapCase):
    def compare(self, *command):
        words = [program("valgrind"), "--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no"]
        # Programs copy parts of their environment, and valgrind's start-up script mends PWD.
        place = {"cwd": "/", "env": {"PATH": "/usr/bin:/bin", "PWD": "/", "HOME": str(self.folder)}}
        summary = run(*words, "--read-inline-info=no", *command, **place).stderr.replace(",", "")
        found = re.search(r"at exit: (\d+) bytes in (\d+) blocks\n.* usage: (\d+) allocs .* frees (\d+) bytes", summary)
        self.assertTrue(found, summary)
        leaked_bytes, leaked, allocations, size = map(int, found.groups())
        report = self.heap("--", *command, **place)
        self.assertGreater(allocations, 1000)
        self.assertEqual(tuple(report[name] for name in VALUES), (allocations, size, leaked, leaked_bytes))

    def test_sqlite(self):
        self.compare(
            program("sqlite3"),
            ":memory:",
            "create table t as select value, 'row ' || value as name from generate_series(1, 2000);"
            "create index names on t(name); select length(group_concat(name)) from t",
        )

    def test_a_program_in_cxx(self):
        self.compare(program("cmake"), "--help-command-list")
