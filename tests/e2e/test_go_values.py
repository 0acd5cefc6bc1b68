"""The arguments and results of Go's functions: by DWARF, by a spec, and with neither."""

from go_programs import EXTERNAL, STRIPPED, build, line_of, toolchains
from harness import SUBJECT, Case, calls, probe

REQUEST = {"Path": "/index", "Size": -5, "Weight": 1.5, "Secure": True}
MANY = dict(zip("abcdefgh", range(1, 9))) | {"late": "nine", "last": 10}

# The first call of each.
BY_DWARF = {
    "main.greet": ({"name": "alice", "times": 3}, 15),
    "main.small": ({"a": -1, "b": 200, "c": -300, "d": -70000, "e": True, "f": str(1 << 63)}, True),
    "main.floats": ({"x": 1.5, "n": 4, "y": 0.25, "z": {"real": 1, "imag": -2}}, 1.5),
    "main.many": (MANY, 23),
    "main.arrays": ({"pair": [-1, 2], "one": [3], "after": 4}, [2, 3, 4]),
    "main.byValue": ({"request": REQUEST, "id": 7}, REQUEST | {"Size": 2}),
    "main.slices": ({"numbers": [1, 2, 3], "data": "raw", "words": ["a", "bc"], "name": "named"}, [2, 3]),
    "main.divide": ({"a": 7, "b": 2}, {"r0": 3, "err": False}),
    "main.split": ({"text": "hello"}, {"head": "he", "ratio": 0.5, "ok": True}),
    "main.boxes": ({"value": "int", "shape": "main.Square", "table": "0x0", "action": "0x0", "last": 6}, None),
    "main.Largest[...]": ({"a": 3, "b": 9}, 9),
    "main.Pair[...].Pick": ({"p": {"first": 5, "second": 6}, "which": 1}, 6),
    "main.scale": ({"label": "x", "n": 2}, {"r0": 2, "r1": True}),
}

BY_SPEC = {
    "main.greet(s:str, n:int) -> int": ({"s": "alice", "n": 3}, 15),
    "main.small(a:s8, _, _, d:s32, e:bool) -> bool": ({"a": -1, "d": -70000, "e": True}, True),
    "main.floats(x:f64, n:s64, y:f32) -> f64": ({"x": 1.5, "n": 4, "y": 0.25}, 1.5),
    "main.many(_, _, _, _, _, _, _, _, late:string, last:int) -> int": ({"late": "nine", "last": 10}, 23),
    "main.slices(_:slice, data:bytes, _:slice, name:str) -> (ptr, int)": ({"data": "raw", "name": "named"}, ...),
    "main.divide() -> (int, error)": ({}, {"r0": 3, "err": False}),
    "main.split(text:buf[n], n:int) -> (str, f64)": ({"text": "hello", "n": 5}, {"r0": "he", "r1": 0.5}),
    "main.boxes(value:any, shape:error) -> void": ({"value": "int", "shape": "main.Square"}, None),
    "main.(*Request).Grow(path:str=[arg0], size:s32=[arg0+16]) -> void": ({"path": "/index", "size": -5}, None),
    "main.blanks(kept:str=arg1) -> (int, int)": ({"kept": "kept"}, {"r0": 1, "r1": 6}),
    "main.(*Stack[...]).Push(_, item:str, count:int) -> int": ({"item": "item", "count": 41}, 42),
    "main.add(a:s32, b:s8, c:int) -> int": ({"a": 40, "b": 2, "c": 3}, 45),
}


class Values(Case):
    def first_calls(self, path, targets):
        first = {}
        for call in self.trace(*targets, "--", path):
            first.setdefault(call["name"], (call["args"], call["retval"]))
        return first

    def groups(self, path, target, *words):
        (row,) = self.report("count", target, *words, "--", path)["functions"]
        return {tuple(group["key"].values()): group["calls"] for group in row["groups"]}

    def test_by_name_and_type(self):
        for go in toolchains():
            first = self.first_calls(build("values", go=go), [*BY_DWARF, "main.blanks", "main.escapes"])
            self.assertLessEqual({("kept", "kept"), ("last", 3)}, first.pop("main.blanks")[0].items())
            self.assertEqual(first.pop("main.escapes")[0], {"n": 8, "label": "label"})
            self.assertEqual(first, BY_DWARF)

    def test_by_a_spec_in_a_stripped_program(self):
        for go in toolchains():
            first = self.first_calls(build("values", *STRIPPED, go=go), BY_SPEC)
            self.assertEqual(len(first), len(BY_SPEC))
            for name, (arguments, result) in first.items():
                ((wanted, wanted_result),) = (values for spec, values in BY_SPEC.items() if spec.startswith(name + "("))
                self.assertEqual(arguments, wanted, name)
                self.assertEqual(result, result if wanted_result is ... else wanted_result, name)

    def test_errors_show_their_message_or_their_type(self):
        errors = [False, "division by zero", "negative: failure", "*main.Failure"]
        for go in toolchains():
            for flags, target in (((), "main.divide"), (STRIPPED, "main.divide() -> (int, error)")):
                path = build("values", *flags, go=go)
                self.assertEqual([call["retval"]["err"] for call in self.trace(target, "--", path)], errors)
                for condition, count in (("err != nil", 3), ('r1 ~ "*zero"', 1), ("retval == 3", 1)):
                    report = self.report("count", target, "--if", condition, "--", path)
                    self.assertEqual(calls(report), {"main.divide": count}, condition)

    def test_a_nil_key_is_no_missing_value(self):
        path = build("values")
        result = probe("count", "main.divide", "--by", "err", "--", path)
        self.assertIn("err=nil\n", result.stdout + result.stderr)
        self.assertEqual(self.groups(path, "main.divide", "--by", "err")[(False,)], 1)

    def test_questions(self):
        for go in toolchains():
            path = build("values", go=go)
            keys = 'r.Path,r.Size,after(r.Size),limit,r.Path == "/index",r.Path.len'
            for words, groups in (
                (["main.greet", "--by", "name", "--if", "times > 2"], {("alice",): 1, ("",): 1}),
                (["main.greet", "--by", "arg0,arg2", "--if", 'name == "bob"'], {("bob", -4): 1}),
                (["main.(*Request).Grow", "--by", keys], {("/index", -5, 5, 77, True, 6): 1}),
                (["main.slices", "--by", "words[1],numbers.len,numbers[3]"], {("bc", 3, None): 1}),
                (["main.isEven", "--under", "main.total", "--by", "numbers.len"], {(3,): 3}),
            ):
                self.assertEqual(self.groups(path, *words), groups, words)
            (row,) = self.report("latency", "main.flagged", "--sum", "n + retval", "--", path)["functions"]
            self.assertEqual(row["sum"], 123)

    def test_locals_at_a_line(self):
        for go in toolchains():
            found = self.groups(build("values", go=go), line_of("values", "loop"), "--by", "number")
            self.assertEqual(found, {(10,): 1, (20,): 1, (30,): 1})

    def test_locals_in_the_frame_and_on_the_heap(self):
        for go in toolchains():
            line, unoptimised = line_of("values", "settled"), build("values", "-gcflags=-N", go=go)
            self.assertEqual(self.groups(build("values", go=go), line, "--by", "framed.Size,moved"), {(8, 6): 1})
            self.assertEqual(self.groups(unoptimised, line, "--by", "framed.Size,moved,result"), {(8, 6, 40): 1})

    def test_variables_of_any_package_whoever_linked_them(self):
        keys = "limit,main.limit,os.Args.len,io.EOF,fs.ErrNotExist"
        for go in toolchains():
            for flags in ((), EXTERNAL):
                found = self.groups(build("values", *flags, go=go), "main.total", "--by", keys)
                self.assertEqual(found, {(77, 77, 1, "EOF", "file does not exist"): 1}, flags)

    def test_no_wrong_number_without_types(self):
        for go in toolchains():
            path = build("values", *STRIPPED, go=go)
            flagged = {(10, 1, 0, None): 1, (20, 0, 1, None): 1, (30, 1, 2, None): 1}
            self.assertEqual(self.groups(path, "main.flagged", "--by", "arg0,arg1,arg2,arg3"), flagged)
            self.assertIn(("", 2**32 - 2), self.groups(path, "main.greet", "--by", "(str)arg0,arg2"))
            self.assertEqual(self.groups(path, "main.small", "--by", "arg0,arg3,arg4"), {(None, -70000, 1): 1})
            self.assertEqual(self.groups(path, "main.add", "--by", "arg0,arg1,arg2,retval"), {(40, 2, 3, None): 1})
            self.assertEqual([call["retval"] for call in self.trace("main.flagged", "--", path)], [10, 21, 32])
            for call, is_even in zip(self.trace("main.isEven", "--", path), (1, 0, 1), strict=True):
                self.assertTrue(call["retval"] == is_even or str(call["retval"]).startswith("0x"), call)

    def test_go_types_are_only_for_go(self):
        self.assert_fails(["trace", "work(n:int)", "--", SUBJECT], "unknown type")
