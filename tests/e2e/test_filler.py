"""What lies between two functions does not keep either from being probed."""

import platform
import unittest

from harness import Case, calls, program, run

# Read on from `brief`, the zero and the push make one instruction with the next byte, and the one after is invalid.
SOURCE = r"""
__asm__(".text; .type brief,@function; brief: mov $1, %eax; ret; .size brief, . - brief; .byte 0;"
        ".type behind,@function; behind: push %rbx; mov $0x06060606, %eax; pop %rbx; ret; .size behind, . - behind");
int brief(void), behind(void);
int main(void) { return brief() + behind() != 0x06060607; }
"""


@unittest.skipUnless(platform.machine() == "x86_64", "elsewhere all instructions have one length")
class Filler(Case):
    def test_a_function_behind_half_an_instruction(self):
        built = run(program("cc"), "-xc", "-", "-o", self.folder / "app", input=SOURCE)
        self.assertEqual(built.returncode, 0, built.stderr)
        report = self.report("count", "brief", "behind", "--", self.folder / "app")
        self.assertEqual(calls(report), {"brief": 1, "behind": 1})
