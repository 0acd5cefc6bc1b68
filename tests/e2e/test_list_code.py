"""probe list --code shows the instructions that a site displaces, and its detour."""

from harness import program, run
from hosts import HOST, HostCase


class ListCode(HostCase):
    def assert_lists_code(self, target, *words):
        (function,) = self.report("list", "--code", target, *words)["functions"]
        displaced, detour = ([line.split(": ", 1) for line in function[part]] for part in ("displaced", "detour"))
        addresses = [int(address, 16) for address, _ in displaced]
        listing = run(program("objdump"), "-d", "--no-show-raw-insn", "--disassemble=work", HOST).stdout
        starts = [int(line.split(":")[0], 16) for line in listing.splitlines() if ":\t" in line]
        self.assertEqual(addresses, starts[: len(addresses)])
        self.assertGreater(len(detour), len(displaced))
        # work() refers to no address, so its instructions move as they are.
        self.assertIn(displaced[0][1], [text for _, text in detour])
        text = self.output("list", "--code", target, *words)
        source = r"(.* at .*host.c:\d+\n +names: n\n)?"
        self.assertRegex(text, rf"host:work\n{source} +displaced:\n( +0x.*\n)+ +detour:\n( +0x.*\n)+$")
        self.assertIn(function["displaced"][0], text)
        self.assertNotIn("detour", self.output("list", target, *words))

    def test_of_a_file(self):
        self.assert_lists_code(f"{HOST}:work")

    def test_of_a_command(self):
        self.assert_lists_code("work", "--", HOST, "work")

    def test_of_a_process(self):
        process = self.ready(HOST, "obey")
        self.assert_lists_code("work", "-p", process.pid)
        self.order(process, "w")

    def test_of_a_trap(self):
        (function,) = self.report("list", "--code", "--trap", f"{HOST}:work")["functions"]
        self.assertEqual((function["method"], len(function["displaced"])), ("trap", 1))

    def test_every_function_of_libc_disassembles(self):
        for function in self.report("list", "--code", "libc:*")["functions"]:
            self.assertTrue(function["displaced"] and function["detour"], function["name"])
