"""Functions are found as people write them, and every call is counted once, under a name that says what it holds."""

import select
from pathlib import Path

from harness import FIXTURES, PROBE, TIMEOUT, Case, calls, probe, program, run

NAMES = FIXTURES / "names"


class Clones(Case):
    def test_a_name_means_its_clones_in_one_row(self):
        for mode in "count", "latency":
            self.assertEqual(calls(self.report(mode, "submit", "--", NAMES)), {"submit": 111})
        self.assertEqual(calls(self.report("count", "subm*", "--", NAMES)), {"submit": 111})

    def test_a_function_of_which_only_a_copy_is_left(self):
        self.assertEqual(calls(self.report("count", "lonely", "promoted", "--", NAMES)), {"lonely": 3, "promoted": 4})

    def test_a_suffix_means_that_clone(self):
        self.assertEqual(calls(self.report("count", "submit.isra.0", "--", NAMES)), {"submit.isra.0": 10})
        self.assertEqual(calls(self.report("count", "submit", "--exclude", "*.isra.0", "--", NAMES)), {"submit": 101})

    def test_arguments_are_not_read_from_a_clone(self):
        report = self.report("count", "submit(n:s32)", "--if", "n == 7", "--", NAMES)
        self.assertEqual(calls(report), {"submit": 1})
        self.assertEqual({it["name"] for it in report["skipped"]}, {"submit.isra.0", "submit.constprop.0"})
        self.assert_fails(["trace", "lonely(n:s32)", "--", NAMES], "changed this clone's arguments")
        self.assertEqual(calls(self.report("count", "promoted", "--if", "arg0 == 7", "--", NAMES)), {"promoted": 4})

    def test_a_filter_on_time_keeps_the_clones(self):
        self.assertEqual(calls(self.report("count", "submit", "--if", "duration < 100s", "--", NAMES)), {"submit": 111})

    def test_a_caller_goes_by_its_functions_name(self):
        source = """
            void leaf(void) {}
            static void copy(void) __asm__("host.isra.0");
            static void copy(void) { leaf(); }
            void host(void) { leaf(); }
            int main(void) { host(), copy(), leaf(); }
        """
        built = self.folder / "app"
        self.assertEqual(run(program("cc"), "-xc", "-", "-o", built, input=source).returncode, 0)
        self.assertEqual(calls(self.report("count", "leaf", "--if", 'caller == "host"', "--", built)), {"leaf": 2})

    def test_a_piece_is_no_second_call_and_is_marked(self):
        report = self.report("count", "split", "--", NAMES)
        self.assertEqual(calls(report), {"split": 5})
        self.assertEqual([it["name"] for it in report["inexact"]], ["split"])


class Spellings(Case):
    def test_templates_and_namespaces(self):
        for target, total in {
            "shop::Box::get": 3,
            "shop::Box<char*>::get": 2,
            "tucked": 1,
            "shop::open": 1,
            "shop::Store::put": 15,
            "shop::Store::put(const char *)": 2,
            "shop::Store::put(void) const": 8,
            "shop::Store::operator()": 1,
            "shop::Store::operator*": 2,
            "Box<char*>::get": 2,
        }.items():
            with self.subTest(target):
                self.assertEqual(sum(calls(self.report("count", target, "--", NAMES)).values()), total)

    def test_overloads_have_their_parameters(self):
        found = calls(self.report("count", "shop::Store::put", "--exclude", "shop::Store::put(long)", "--", NAMES))
        expected = {"(int)": 1, "(char const*)": 2, "(void) const": 8}
        self.assertEqual(found, {"shop::Store::put" + name: count for name, count in expected.items()})

    def assert_names_are_accepted_back(self, executable, glob):
        listed = self.report("list", f"{executable}:{glob}")["functions"]
        self.assertTrue(listed)
        targets = self.folder / "targets"
        targets.write_text("".join(f"{executable}:{it['name']}\n" for it in listed))
        again = self.report("list", "--targets", targets)
        self.assertEqual(again["skipped"], [])
        self.assertLessEqual({it["address"] for it in listed}, {it["address"] for it in again["functions"]})

    def test_every_printed_name_is_accepted_back(self):
        self.assert_names_are_accepted_back(NAMES, "*")

    def test_rust_methods_in_both_manglings(self):
        source = Path(__file__).parent.parent / "fixtures/names.rs"
        for flags in [], ["-C", "symbol-mangling-version=v0"]:
            built = self.folder / "app"
            self.assertEqual(run(program("rustc"), "--crate-name=app", *flags, source, "-o", built).returncode, 0)
            report = self.report("count", "app::Plain::own", "app::Cell::get", "app::Plain::go", "--", built)
            self.assertEqual([it["calls"] for it in report["functions"]], [1] * 4)
            self.assert_names_are_accepted_back(built, "*")

    def test_a_target_with_no_match_is_told_of_while_the_program_runs(self):
        process = self.start(PROBE, "count", "mallocc", "--", program("cat"))
        self.assertTrue(select.select([process.stderr], [], [], TIMEOUT)[0])
        self.assertIn("did you mean malloc", process.stderr.readline())


class Counts(Case):
    def test_a_loop_at_the_entry_is_one_call(self):
        for words in ["count"], ["count", "--trap"], ["count", "--if", "arg0 != 0"], ["latency"]:
            self.assertEqual(calls(self.report(*words, "last_node", "--", NAMES)), {"last_node": 2})
        self.assertEqual(len(self.trace("last_node", "--", NAMES)), 2)

    def test_a_row_names_its_aliases(self):
        self.assertEqual(self.report("count", "first_name", "--", NAMES)["functions"][0]["aliases"], ["second_name"])
        self.assertIn(":second_name (also first_name)", self.output("count", "second_name", "--", NAMES))
        self.assertIn("same code as second_name", probe("trace", "first_name", "--", NAMES).stderr)
        self.assertIn("same code as", probe("count", "first_name", "--format", "prometheus", "--", NAMES).stderr)
        self.assertEqual(calls(self.report("count", "first_name (also second_name)", "--", NAMES)), {"first_name": 1})
        recording = self.folder / "recording"
        probe("record", "first_name", "-o", recording, "--", NAMES)
        self.assertEqual(self.report("report", recording)["functions"][0]["aliases"], ["second_name"])
        for form in "tree", "table":
            self.assertIn("first_name (also second_name)", self.output("report", recording, "--format", form))

    def test_a_library_that_is_replaced_lends_no_names(self):
        """The two builds differ only in a local name, so they have one build id."""
        for name in "alpha", "gamma":
            source = f"static void in_{name}(void) {{}} void run(void) {{ in_{name}(); }}"
            built = run(program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", self.folder / name, input=source)
            self.assertEqual(built.returncode, 0, built.stderr)
        words = NAMES, self.folder / "libx.so", self.folder / "alpha", self.folder / "gamma"
        self.assertEqual(calls(self.report("count", "libx:in_*", "--", *words)), {"in_alpha": 1, "in_gamma": 1})

    def test_copies_in_other_namespaces_are_probed(self):
        report = self.report("count", "libc:getppid", "getpgrp", "--", NAMES, "namespaces")
        self.assertEqual(calls(report), {"getppid": 3, "getpgrp": 3})

    def test_a_copy_never_shows_the_errno_of_the_first_libc(self):
        result = probe("trace", "libc:chdir", "--", NAMES, "namespaces")
        self.assertEqual((result.stdout + result.stderr).count("ENOENT"), 1)
        self.assertIn("errno of its own", result.stdout + result.stderr)
        result = probe("count", "libc:chdir", "--if", "errno == ENOTDIR", "--", NAMES, "namespaces")
        self.assertIn("errno of its own", result.stdout + result.stderr)
