"""Values in code that a distribution has optimised, against gdb. libc's DWARF is separate, and compressed."""

import json
import re

from harness import Case, probe, program, run
from test_source_values import first_values

# Stops once at every 11th statement of the regex code that runs, and prints the integers that gdb finds there, also
# behind `dfa`. Larger ones may be addresses, which differ between runs, as does what the stack holds at first.
GDB_SCRIPT = """
import json, re
def integers(name, value):
    type = value.type.strip_typedefs()
    if type.code == gdb.TYPE_CODE_INT and abs(int(value)) < 2**20:
        yield name, int(value)
    elif name == "dfa" and type.code == gdb.TYPE_CODE_PTR:
        for field in "nodes_len", "mb_cur_max", "is_utf8":
            yield from integers(f"dfa->{field}", value[field])

def values_at(frame):
    values, names, block = {}, set(), frame.block()
    while block:
        for symbol in block:
            if symbol.name not in names and (symbol.is_variable or symbol.is_argument):
                names.add(symbol.name)
                try:
                    value = symbol.value(frame)
                    if symbol.is_argument or value.address is None:
                        values.update(integers(symbol.name, value))
                except gdb.error:
                    pass
        block = None if block.function else block.superblock
    return values

gdb.execute("set breakpoint pending on")
gdb.execute("set breakpoint always-inserted on")
gdb.execute("tbreak re_compile_pattern")
gdb.execute("run")
for address in sorted({row.pc for row in gdb.selected_frame().find_sal().symtab.linetable() if row.line})[::11]:
    gdb.Breakpoint(f"*{address}", internal=True, temporary=True)
seen = {}
while gdb.execute("continue", to_string=True) is not None and gdb.selected_inferior().pid:
    frame = gdb.selected_frame()
    place = re.match(r"(\\S+) \\+ (\\d+)", gdb.execute("info symbol $pc", to_string=True))
    # At the start of an inlined copy, gdb makes as if it were still outside.
    if place and frame.block().function == gdb.block_for_pc(frame.pc()).function:
        seen[f"{place[1]}+{int(place[2]):#x}"] = values_at(frame)
print("VALUES", json.dumps(seen))
"""


class Libc(Case):
    def setUp(self):
        super().setUp()
        self.command = [program("grep"), "-cE", r"(r[a-o]+|x{2})t\1?", "/etc/passwd"]
        if "names:" not in probe("list", "libc:_int_malloc", "--", *self.command).stdout:
            self.skipTest("libc has no debug information")

    def test_values_equal_gdb_s(self):
        script = self.folder / "values.py"
        script.write_text(GDB_SCRIPT)
        options = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", script]
        said = run(program("gdb"), *options, "--args", *self.command)
        if "ptrace" in said.stderr:
            self.skipTest("gdb cannot trace here")
        expected = json.loads(re.search("VALUES (.*)", said.stdout)[1])
        pairs = []
        for site in sorted(expected, key=lambda site: -len(expected[site]))[:16]:
            ours = first_values(self.folder, [site], sorted(expected[site]), self.command).get(site, {})
            pairs += [(site, name, value, ours.get(name)) for name, value in expected[site].items()]
        self.assertEqual([pair for pair in pairs if pair[3] not in (None, pair[2])], [])
        self.assertGreater(sum(pair[3] is not None for pair in pairs), max(50, 0.8 * len(pairs)))

    def test_an_export_has_the_names_of_its_header_and_of_its_source(self):
        shown = "bytes,main_arena.attached_threads"
        [call] = self.trace("malloc", "--if", "size == bytes", "--show", shown, "-n", "1", "--", *self.command)
        size = call["args"]["size"]
        self.assertEqual(call["args"], {"size": size, "bytes": size, "main_arena.attached_threads": 1})
