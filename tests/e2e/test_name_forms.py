"""Shortened and decorated names mean the right functions, and neighbours never share a row."""

import tempfile
from pathlib import Path

from harness import FIXTURES, SOURCE, Case, calls, probe, program, run

LEAVING = FIXTURES / "leaving"
BUILD_WORDS = ["-std=c++17", "-O2", "-g", SOURCE / "tests/fixtures/abridged.cc", "-o"]


class NameForms(Case):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.app = Path(folder.name) / "app"
        built = run(program("g++"), *BUILD_WORDS, cls.app)
        assert built.returncode == 0, built.stderr

    def count(self, *targets):
        return calls(self.report("count", *targets, "--", self.app))

    def test_neighbouring_clones_keep_their_own_rows(self):
        expected = {f"cloned<{n}>": n for n in range(1, 41)}
        self.assertRegex(probe("list", f"{self.app}:cloned*").stdout, r"cloned<1>\.(isra|constprop)")
        for targets in ["cloned*"], ["cloned"], list(expected):
            self.assertEqual(self.count(*targets), expected)

    def test_a_shortened_name_takes_every_inlined_copy(self):
        expected = {f"lib::v2::Queue<{item}>::push": n for item, n in [("int", 11), ("long", 11), ("char", 10)]}
        for target in "lib::v2::Queue::push", "lib::Queue::push", "Queue::push":
            self.assertEqual(self.count(target), expected)
        self.assertEqual(self.count("lib::always"), {"lib::v2::always": 10})

    def test_a_shortened_name_excludes(self):
        self.assertEqual(self.count("Queue::push", "lib::always", "--exclude", "Queue::push"), {"lib::v2::always": 10})
        self.assertEqual(self.count("lib::tucked", "lib::always", "--exclude", "lib::tucked"), {"lib::v2::always": 10})

    def test_a_traits_method_means_every_implementation(self):
        source = """
            mod shapes { pub trait Shape { fn area(&self) -> u32; } pub struct Square; pub struct Disc; }
            use shapes::*;
            impl Shape for Square { fn area(&self) -> u32 { 4 } }
            impl Shape for Disc { fn area(&self) -> u32 { 3 } }
            struct Field;
            impl Field { fn area(&self) -> u32 { 1 } }
            fn main() { assert_eq!(Square.area() + Disc.area() + Disc.area() + Field.area(), 11); }
        """
        for mangling in [], ["-Csymbol-mangling-version=v0"]:
            built = run(program("rustc"), "-", *mangling, "-o", self.folder / "shapes", input=source)
            self.assertEqual(built.returncode, 0, built.stderr)
            counts = calls(self.report("count", "Shape::area", "--", self.folder / "shapes"))
            self.assertEqual(sorted(counts.values()), [1, 2], counts)

    def test_a_glob_may_be_shortened_like_a_name(self):
        for glob in "lib::tuck*", "v2::tuck*", "lib::v2::t*":
            self.assertEqual(self.count(glob), {"lib::v2::tucked": 1})
        self.assertEqual(self.count("Queue::*"), {"lib::v2::Queue<int>::push": 1, "lib::v2::Queue<long>::push": 1})
        self.assertEqual(self.count("lib::*", "--exclude", "Queue::*"), {"lib::v2::tucked": 1})

    def test_a_call_through_a_thunk_counts_once(self):
        built, source = self.folder / "thunks", SOURCE / "tests/fixtures/thunks.cc"
        for compiler, *flags in ["g++", "-O0"], ["clang++", "-O2"], ["clang++", "-O2", "-g"]:
            self.assertEqual(run(program(compiler), *flags, source, "-o", built).returncode, 0)
            for targets in ["lib::Both::take", "Both::self"], ["lib::Both::[st]*"]:
                counts = calls(self.report("count", *targets, "--", built))
                self.assertEqual(counts, {"lib::Both::take": 11, "lib::Both::self": 11}, [compiler, flags])
            destructors = self.report("count", "Both::~Both", "--", built)["functions"]
            self.assertEqual(sum(it["calls"] for it in destructors), 1, destructors)
        thunk = "non-virtual thunk to lib::Both::take"
        self.assertEqual(calls(self.report("count", thunk, "--", built)), {thunk: 10})

    def test_a_copy_in_a_thunk_may_call_its_function(self):
        built, source = self.folder / "thunks", SOURCE / "tests/fixtures/thunks.cc"
        for flag in "-O0", "-O2":
            result = run(program("g++"), flag, "-fno-devirtualize-speculatively", source, "-o", built)
            self.assertEqual(result.returncode, 0)
            for name in "Both::walk", "_ZN3lib4Both4walkEi":
                self.assertEqual(calls(self.report("count", name, "--", built)), {"lib::Both::walk": 10}, (flag, name))

    def test_a_wrong_scope_or_none_gets_the_full_name_suggested(self):
        for target in "tucked", "other::tucked":
            self.assert_fails(["count", target, "--", self.app], "did you mean lib::v2::tucked?")

    def test_a_name_with_an_address_is_accepted_back(self):
        address = self.report("count", "lib::tucked", "--", self.app)["functions"][0]["address"]
        for target in f"lib::v2::tucked [app:{address}]", f"app:lib::v2::tucked(void) [{address}]":
            self.assertEqual(self.count(target), {"lib::v2::tucked": 1})

    def test_overloads_on_one_line_keep_their_own_rows(self):
        expected = {"overloaded(int)": 1, "overloaded(long)": 2}
        self.assertEqual(self.count("overloaded"), expected)
        other = self.folder / "other"
        self.assertEqual(run(program("clang++"), *BUILD_WORDS, other).returncode, 0)
        self.assertEqual(calls(self.report("count", "overloaded", "--", other)), expected)

    def test_namesakes_in_a_table_are_told_apart_and_accepted_back(self):
        table = self.output("count", "put", "--", LEAVING, "nothing")
        rows = [line.split(None, 1) for line in table.splitlines()[1:]]
        self.assertEqual(len({name for _, name in rows}), 2)
        for count, name in rows:
            self.assertEqual(list(calls(self.report("count", name, "--", LEAVING, "nothing")).values()), [int(count)])
