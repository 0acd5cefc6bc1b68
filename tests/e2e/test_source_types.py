"""Containers, Rust's enums, virtual bases, results that were optimised away, and packages of split DWARF."""

from harness import PROBE, probe, program, run
from test_source_values import C_FIELDS, SourceCase

BASKET = {
    "in->items[1].name": "a pear with a name that is long",
    "in->items[2].price": None,
    "in->items.size()": 2,
    "in->items[0].name.size": 5,
    "in->none": [],
    "in->many": [7] * 16 + ["..."],
    "in->best->name": "best",
    "*in->own": {"name": "own", "price": 8},
    "in->nothing->price": None,
    "!in->nothing": True,
    "in->users + 1": 4,
    "in->sizes": [1, -2, 3],
    "in->exact": 2.5,
    "in->wide": str(2**100),
    "*shape": {"depth": 11, "west": 1, "east": 2, "south": 4},
}
ENUMS = {
    "some": {"Some": {"__0": 4}},
    "none": "None",
    "bool": {"Some": {"__0": True}},
    "nested": {"Some": {"__0": "None"}},
    "str": {"Some": {"__0": "text"}},
    "string": {"Some": {"__0": "owned"}},
    "sizes": {"Err": {"__0": 3}},
    "signs": {"Err": {"__0": -2}},
    "large": {"Ok": {"__0": 5}},
    "unit": {"Err": {"__0": -1}},
    "done": {"Ok": {"__0": None}},
    "shape": {"Rect": {"w": 2, "h": 3}},
    "tagged": {"High": {"__0": 6}},
    "token": "Stop",
    "slice": [1, -2, 3],
    "bytes": "GET /",
}
ORDER = {
    "name": "Ann",
    "order.note == None": True,
    "order.note.Some.0": None,
    "order.tags[1]": 6,
    "order.tags[2]": None,
    "*order.hits": 9,
    "order.wide": str(-(2**100)),
    "shape.Circle.0": 1.5,
    "shape.Rect.w": None,
    "*shape == Circle": True,
}


class Types(SourceCase):
    def results(self, path, *targets):
        return [call["retval"] for call in self.trace(*targets, "--", path)]

    def test_cxx_containers_and_virtual_bases(self):
        for compiler, flags in ("g++", "-O0 -gdwarf-4"), ("clang++", "-O0 -g -fstandalone-debug"):
            with self.subTest(compiler):
                path = self.build(compiler, flags, "containers.cc")
                self.assert_shown(path, "weigh", BASKET)
                self.assert_shown(path, "right::side", {"depth": 11})
                self.assertRegex(
                    self.output("trace", "weigh", "--", path),
                    r"items=\[2 elements\].* {depth=11, west=1, east=2, south=4}\) = \[4, 5\]",
                )

    def test_rust_enums_and_containers(self):
        for level in "02":
            with self.subTest(level):
                path = self.build("rustc", f"-g -Copt-level={level}", "enums.rs")
                calls = self.trace("enums::pass_*", "--exclude", "enums::pass_all", "--", path)
                self.assertEqual(
                    {call["name"]: (call["args"], call["retval"]) for call in calls},
                    {f"enums::pass_{name}": ({"value": it, "last": -7}, it) for name, it in ENUMS.items()},
                )
                self.assert_shown(path, "enums::place", ORDER)
                text = self.output("trace", "enums::place", "enums::pass_shape", "enums::pass_done", "--", path)
                self.assertRegex(text, r"= Ok\(\(\)\)\n.*= Rect {w=2, h=3}\n.*note=None.* Circle\(1.5\)\) = 5")
                self.assertEqual(
                    self.results(path, "enums::ignored", "enums::heeded"), [1001 if level == "0" else None, 2002]
                )

    def test_a_result_that_was_taken_away_is_null(self):
        for compiler in "gcc", "clang":
            with self.subTest(compiler):
                path = self.build(compiler, "-O2 -g", "results.c")
                self.assertEqual(self.results(path, "ignored", "heeded"), [None, "some"])
                self.assertEqual(len(self.trace("heeded", "--if", "retval == 'some'", "--", path)), 1)

    def test_a_trace_says_why_it_has_no_results(self):
        path = self.build("g++", "-O0 -g -Wl,--no-as-needed -l:libunwind.so.8", "containers.cc")
        said = probe("trace", "weigh", "libc:_setjmp", "--", path).stderr
        self.assertRegex(said, r"setjmp is shown without its returns: .*twice")
        self.assertRegex(said, r"weigh\(in=.*\) = \[4, 5\]")


class Packages(SourceCase):
    def packed(self, compiler, version, packer):
        path = self.build(compiler, f"-O2 -gdwarf-{version} -gsplit-dwarf", "values.c", "other.c")
        parts = list(self.folder.glob("*.dwo"))
        self.assertEqual(run(program(packer), *parts, "-o", f"{path}.dwp").returncode, 0)
        for part in parts:
            part.unlink()
        return path

    def test_dwarf_4_from_gcc(self):
        self.assert_shown(self.packed("gcc", 4, "dwp"), "fields", C_FIELDS)

    def test_dwarf_5_from_clang(self):
        self.assert_shown(self.packed("clang", 5, "llvm-dwp"), "fields", C_FIELDS)

    def test_an_unknown_name_unpacks_no_other_unit(self):
        for compiler, version, packer in ("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp"):
            path, log, unpacked = self.packed(compiler, version, packer), self.folder / "log", {}
            for name in "nowhere", "undeclared":
                words = ["count", "fields", "--if", f"{name} == 1", "--", path]
                run(program("strace"), "-f", "-o", log, "-e", "trace=memfd_create", PROBE, *words)
                unpacked[name] = log.read_text().count("probe-dwo")
            self.assertEqual(unpacked, {"nowhere": 1, "undeclared": 2})

    def test_a_damaged_index_loses_only_the_values(self):
        path = self.packed("gcc", 4, "dwp")
        index = self.folder / "index"
        for words in [2, 8, 1, 0], [5, 2**32 - 1, 2**32 - 1, 2**32 - 1] + [2**32 - 1] * 64:
            index.write_bytes(b"".join(word.to_bytes(4, "little") for word in words))
            changed = run(program("objcopy"), "--update-section", f".debug_cu_index={index}", f"{path}.dwp")
            self.assertEqual(changed.returncode, 0, changed.stderr)
            said = probe("count", "fields", "--", path).stderr
            self.assertRegex(said, r"(?s) 1  program:fields.*\.dwo file is missing")
