"""Values by their source names, from each compiler's DWARF. The fixtures are in fixtures/source_values."""

import json
import re

from harness import SOURCE, Case, probe, program, run

FOLDER = SOURCE / "tests/fixtures/source_values"

# For each function: its parameters, and its result.
C_CALLS = {
    "integers": (
        {"tiny": -5, "small": 65535, "negative": -70000, "huge": str(2**64 - 1), "yes": True, "colour": "RED"}
        | {"text": "text", "eighth": 8, "ninth": -9, "tenth": 10},
        9,
    ),
    "floats": (
        {"a": 0.5, "b": 1.5, "between": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8, "i": 9.25, "j": 10},
        9.75,
    ),
    "structs": (
        {"at": {"x": 1, "y": 2, "z": 3}, "goods": {"weight": 2.5, "items": 4}, "large": {"a": 5, "b": 6, "c": 7}}
        | {"packed": {"tag": 8, "value": 9}, "either": {"real": 1, "bits": 0x3F800000}, "last": 10},
        {"x": 3, "y": 2, "z": 1},
    ),
    "returns_large": ({"seed": 20}, {"a": 20, "b": 21, "c": 22}),
    "spills": (
        {"e": 5, "one": {"first": 6, "second": 7}, "two": {"first": 8, "second": 9}, "after": 10},
        {"first": 25, "second": 30},
    ),
    "after_wide": ({"number": 4, "real": 5.5}, {"weight": 5.5, "items": 4}),
    "adds_at_once": ({"count": 1}, 0),
}
C_FIELDS = {
    "record->name": "12345678",
    "record->flags.low": 5,
    "record->flags.negative": -3,
    "record->flags.wide": 2**39,
    "record->colour": "BLUE",
    "record->grid[1][2]": 6,
    "record->inner": 66,
    "record->next->name": "last",
    "record->next->next->inner": None,
    "secret->code": 1234,
    "secret->mood": "CROSS",
    "CALM": "CALM",
    "calls": 30,
    "after(calls)": 31,
    "level": 5,
    "per_thread": 11,
    "shared_count": 77,
    "undeclared": -9,
}
CXX_CALLS = {
    "strings": ({"copy": "short", "view": "viewed", "last": 7}, "short!"),
    "objects": ({"a": {"id": 1}, "c": {"id": 3}, "last": 5}, {"id": 15}),
}
CXX_MEMBERS = {
    "which": "large",
    "buyer": "Ann",
    "name": "a name that is too long to be kept inline",
    "this->count": 3,
    "after(count)": 4,
    "sold": 9,
    "stock_left": 8,
    "made": 6,
    "stock": 12,
    "::stock": 99,
    "shop::size::small": "small",
}
RUST_CALLS = {
    "values::texts": ({"small": -3, "name": "named", "ratio": 0.25, "side": "Sell", "yes": True}, 10),
    "values::owned": ({"text": "mine", "last": 9}, "mine"),
}

# Steps through average(), and prints each scalar that gdb has a value for, at its first stop at each instruction.
GDB_SCRIPT = """
import json
gdb.execute("break *average")
gdb.execute("run")
seen = {}
while gdb.selected_frame().name() != "main":
    frame = gdb.selected_frame()
    name, _, offset = gdb.execute("info symbol $pc", to_string=True).partition(" in ")[0].partition(" + ")
    values, block = {}, frame.block()
    while block:
        for symbol in block:
            try:
                value = symbol.value(frame)
                if symbol.name == "range":
                    is_pointer = value.type.code == gdb.TYPE_CODE_PTR
                    values["range->high" if is_pointer else "range.high"] = int(value["high"])
                elif value.type.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_FLT):
                    values[symbol.name] = float(value) if value.type.code == gdb.TYPE_CODE_FLT else int(value)
            except (gdb.error, TypeError):
                pass
        block = None if block.function else block.superblock
    if offset:
        seen.setdefault(f"{name}+{int(offset):#x}", values)
    gdb.execute("stepi", to_string=True)
print("VALUES", json.dumps(seen))
"""


class SourceCase(Case):
    def build(self, compiler, flags, *sources):
        path = self.folder / "program"
        paths = [FOLDER / name for name in sources]
        result = run(program(compiler), *flags.split(), "-o", path, *paths, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        return path

    def assert_calls(self, path, expected):
        calls = self.trace(*expected, "--", path)
        self.assertEqual([call["name"] for call in calls], list(expected))
        for call, (arguments, result) in zip(calls, expected.values()):
            self.assertEqual({name: call["args"].get(name) for name in arguments}, arguments, call)
            self.assertEqual(call["retval"], result, call)

    def assert_shown(self, path, target, expected):
        [call] = self.trace(target, "--show", ",".join(expected), "--", path)
        self.assertEqual({name: call["args"][name] for name in expected}, expected)


class Languages(SourceCase):
    def check_c(self, compiler, *builds):
        for flags in builds:
            with self.subTest(flags):
                path = self.build(compiler, flags, "values.c", "other.c")
                self.assert_calls(path, C_CALLS)
                self.assert_shown(path, "fields", C_FIELDS)
                [call] = self.trace("changed*", "--", path)
                self.assertEqual(call["args"]["amount"], 14)
                self.assertIn(call["args"]["constant"], [3, None] if compiler == "clang" else [3])
                self.assertIn(call["args"]["unused"], [99, None])

    def check_cxx(self, compiler, *builds):
        for flags in builds:
            with self.subTest(flags):
                path = self.build(compiler, f"-std=c++17 {flags}", "classes.cc")
                self.assert_calls(path, CXX_CALLS)
                self.assert_shown(path, "shop::item::sell", CXX_MEMBERS)
                self.assert_shown(path, "shop::item::item", {"sold_so_far": 9, "after(stock_left)": 8})
                [call] = self.trace("*sum<*", "--", path)
                self.assertEqual((list(call["args"].values()), call["retval"]), ([1, 2, 3], 6))

    def test_c_from_gcc(self):
        self.check_c("gcc", "-O0 -gdwarf-4", "-O2 -gdwarf-5", "-O2 -g -gsplit-dwarf", "-O2 -g -flto")

    def test_c_from_clang(self):
        self.check_c("clang", "-O0 -gdwarf-5", "-O2 -gdwarf-4", "-O2 -g -gsplit-dwarf")

    def test_cxx_from_gcc(self):
        self.check_cxx("g++", "-O0 -gdwarf-5", "-O2 -gdwarf-4 -fdebug-types-section")

    def test_cxx_from_clang(self):
        self.check_cxx("clang++", "-O0 -gdwarf-4", "-O2 -gdwarf-5")

    def test_rust(self):
        for level in "02":
            with self.subTest(level):
                path = self.build("rustc", f"-g -Copt-level={level}", "values.rs")
                self.assert_calls(path, RUST_CALLS)
                self.assert_shown(path, "values::texts", {"order->id": 7, "order->owner": "Ann", "LIMIT": -4})


class Limits(SourceCase):
    def test_line_tables_alone_give_no_types(self):
        path = self.build("gcc", "-O2 -g1", "values.c", "other.c")
        self.assert_fails(["count", "integers", "--if", "tiny == 1", "--", path], "need debug information")

    def test_a_local_has_no_value_at_the_entry(self):
        path = self.build("gcc", "-O0 -g", "optimised.c")
        self.assert_fails(["count", "average", "--if", "total == 0", "--", path], "no place for total")

    def test_a_library_s_global_is_the_program_s_copy(self):
        library = self.build("gcc", "-O2 -g -shared -fPIC", "library.c").rename(self.folder / "libcounts.so")
        path = self.build("gcc", f"-O2 -fno-pie -no-pie -Wl,--no-as-needed {library}", "uses_library.c")
        self.assert_shown(path, "libcounts:read_count", {"shared_count": 5})


class Meanings(SourceCase):
    def test_enumerators_quotients_and_long_strings(self):
        path = self.build("g++", "-O1 -g", "meanings.cc")
        names = {"one==red": True, "one==blue": True, "one==colour::red": False, "one==light::green": True}
        self.assert_shown(path, "mixed", names | {"debt/parts": -3, "debt%parts": -1, "!ratio": False})
        self.assert_fails(["count", "mixed", "--if", "one == color::blue", "--", path], "color::blue is unknown")
        globs = {"*/end.txt": True, "a*a/e?d*": True, "*a": False, "*end": False, "b*t": False}
        shown = {f'{name}~"{glob}"': fits for name in ("path", "copy") for glob, fits in globs.items()}
        calls = self.trace("named", "--show", ",".join(shown), "--", path)
        found = [{name: call["args"][name] for name in shown} for call in calls]
        self.assertEqual(found, [shown] * 8 + [dict.fromkeys(shown, False)])

    def test_a_page_that_is_filled_on_demand_is_not_waited_for(self):
        path = self.build("gcc", "-O1 -g", "lazy_pages.c")
        if run(path).returncode:
            self.skipTest("there is no userfaultfd here")
        calls = self.trace("follow", "--show", "*pointer", "--", path)
        self.assertEqual([call["args"]["*pointer"] for call in calls], [7, 7, None])


class ThreadLocals(SourceCase):
    def library(self, start, flags=""):
        path = self.build("gcc", f"-O2 -g -shared -fPIC -DSTART={start} {flags}", "thread_library.c")
        return path.rename(self.folder / f"lib{start}.so")

    def values(self, flags, *libraries):
        path = self.build("gcc", flags, "thread_libraries.c")
        calls = self.trace("lib*0.so:step", "--show", "exported,after(own.count)", "--", path, *libraries)
        return [(call["args"]["exported"], call["args"]["after(own.count)"]) for call in calls]

    def test_of_a_library_that_is_there_from_the_start(self):
        library = self.library(10)
        self.assertEqual(self.values(f"-Wl,--no-as-needed {library}", library), [(10, 1), (11, 2)] * 2)
        path = self.build("gcc", f"-O2 -g -Wl,--no-as-needed {library}", "uses_thread_library.c")
        self.assert_shown(path, "own_step", {"exported": 10, "after(exported)": 11})

    def test_of_libraries_that_take_each_other_s_place(self):
        found = self.values("", self.library(10), self.library(20), self.library(30, "-ftls-model=initial-exec"))
        self.assertEqual([count for _, count in found], [1, 2] * 6)
        self.assertEqual([value for value, _ in found[1::2]], [11, 11, 21, 21, 31, 31])
        for (first, _), allowed in zip(found[::2], [(10, None)] * 2 + [(20, None)] * 2 + [(30,)] * 2):
            self.assertIn(first, allowed)


def first_values(folder, sites, names, command):
    """Leaves out a name that one of the sites refuses: gdb finds some values by unwinding to the caller."""
    output = folder / "output"
    while names:
        result = probe("trace", "-o", output, "--format", "json", *sites, "--show", ",".join(names), "--", *command)
        if result.returncode == 0:
            calls = [json.loads(line) for line in output.read_text().splitlines()]
            return {call["name"]: call["args"] for call in reversed(calls)}
        refused = re.search(r"no place for (\w+)", result.stderr)
        assert refused, result.stderr
        names = [name for name in names if re.match(r"\w+", name)[0] != refused[1]]
    return {}


class AgainstGdb(SourceCase):
    def check(self, compiler):
        path = self.build(compiler, "-O2 -g", "optimised.c")
        script = self.folder / "values.py"
        script.write_text(GDB_SCRIPT)
        said = run(program("gdb"), "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", script, path)
        if "ptrace" in said.stderr:
            self.skipTest("gdb cannot trace here")
        expected = json.loads(re.search("VALUES (.*)", said.stdout + said.stderr)[1])
        by_names, pairs = {}, []
        for site, values in expected.items():
            by_names.setdefault(frozenset(values), []).append(site)
        for names, sites in by_names.items():
            ours = first_values(self.folder, sites, sorted(names), [path])
            for site in sites:
                pairs += [(site, name, expected[site][name], ours.get(site, {}).get(name)) for name in names]
        self.assertEqual([pair for pair in pairs if pair[3] not in (None, pair[2])], [])
        self.assertGreater(sum(pair[3] is not None for pair in pairs), max(200, 0.8 * len(pairs)))

    def test_gcc(self):
        self.check("gcc")

    def test_clang(self):
        self.check("clang")
