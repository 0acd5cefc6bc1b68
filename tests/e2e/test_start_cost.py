"""What the agent does as a program starts, which a script of short children pays for each of them."""

import re
from collections import Counter

from harness import PROBE, program, run
from hosts import HostCase


class StartCost(HostCase):
    def test_each_piece_of_code_is_opened_once_and_the_stand_ins_take_one_question(self):
        log = self.folder / "calls"
        self.need_to_run(program("strace"), "-o", log, program("true"))
        for mode in ("count", "latency"):
            result = run(PROBE, mode, "libc:getppid", "--", program("strace"), "-o", log, program("true"))
            self.assertEqual(result.returncode, 0, result.stderr)
            calls = log.read_text().rpartition("execve(")[2]
            opened = Counter(re.findall(r"mprotect\((\w+), \d+, PROT_READ\|PROT_WRITE\|PROT_EXEC", calls))
            self.assertEqual(set(opened.values()), {1}, mode)
            self.assertLessEqual(calls.count("FUTEX_WAKE"), 3, mode)

    def test_no_code_stays_writable(self):
        result = run(PROBE, "latency", "libc:*", "--", program("cat"), "/proc/self/maps")
        self.assertIn(" r-xp ", result.stdout)
        self.assertNotIn(" rwx", result.stdout)
