"""The agent's file needs nothing from a program, so that probe -p can copy it into one with no loader's help."""

import re

from harness import SHIM, Case, program, run


class AgentFile(Case):
    def read(self, option):
        result = run(program("readelf"), "--wide", option, SHIM, env={"LC_ALL": "C"})
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_it_imports_nothing_and_exports_two_names(self):
        symbols = re.findall(r" (?:GLOBAL|WEAK|UNIQUE) .* (\S+) (\S+)$", self.read("--dyn-syms"), re.MULTILINE)
        self.assertEqual(
            sorted((section != "UND", name) for section, name in symbols),
            [(True, "__asan_default_options"), (True, "__libc_pthread_init")],
        )

    def test_it_needs_no_library(self):
        self.assertEqual(self.dynamic_tags() & {"NEEDED", "VERNEED", "FILTER", "AUXILIARY"}, set())

    def test_its_relocations_only_add_its_address(self):
        kinds = set(re.findall(r" R_(?:X86_64|AARCH64|PPC64)_(\w+)", self.read("--relocs")))
        self.assertEqual(kinds - {"NONE"}, {"RELATIVE"})
        self.assertEqual(self.dynamic_tags() & {"RELR", "REL", "JMPREL", "TEXTREL"}, set())

    def test_it_has_no_thread_local_data_and_needs_no_executable_stack(self):
        segments = self.read("--program-headers")
        self.assertNotRegex(segments, r"\n +TLS ")
        self.assertRegex(segments, r"\n +GNU_STACK .* RW +0")

    def dynamic_tags(self):
        tags = set(re.findall(r"^ 0x\w+ \((\w+)\)", self.read("--dynamic"), re.MULTILINE))
        self.assertIn("SONAME", tags)
        return tags
