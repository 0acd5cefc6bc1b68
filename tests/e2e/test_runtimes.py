"""Static, musl and older glibc programs, and those with no libc.

OLD_ROOT names a folder from old-root for the tests of glibc 2.31. With VERIFY_FULL=1 they make one themselves.
"""

import json
import os
import platform
import shutil
import sys
import unittest
from pathlib import Path

from harness import BUILD, FIXTURES, PROBE, calls, probe, program, run, wait_until
from hosts import MODES, HostCase, is_probed

BARE = FIXTURES / "bare"
PLUGIN = FIXTURES / "portable-plugin.so"
TLS_PLUGIN = FIXTURES / "portable-tls-plugin.so"
USUAL = FIXTURES / "portable-usual"
THREAD_CALLS = 12000
ALWAYS = ("static", "stripped")
EVERYTHING = ("threads", "fork", "jump", "signals", "cancel", "sort", "libc", "self")


def built(*kinds):
    """musl's are there only if its development files were, and not every glibc can link a static PIE."""
    return [path for kind in kinds if (path := FIXTURES / f"portable-{kind}").exists() or kind in ALWAYS]


def calls_by_key(report):
    return sorted(group["calls"] for group in report["functions"][0]["groups"])


def anonymous_mappings(pid):
    return [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.split()[4] == "0"]


NAMED = built("static", "static-pie", "musl", "musl-static")
STRIPPED = built("stripped", "musl-stripped")


# Each order loads a library, and calls it. The first, third and so on unload it again.
LOADER = """
    #include <dlfcn.h>
    #include <stdio.h>
    #include <sys/mman.h>
    extern char __ehdr_start[], end[];
    int main(int count, char **words) {
        for (int calls = 0; puts("ready"), fflush(stdout), getchar() != EOF;) {
    #ifdef FILLS_GAPS
            while ((char *)mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) > end) {}
    #endif
            void *library = dlopen(words[count - 1], RTLD_NOW);
            ((long (*)(long))dlsym(library, "plugged"))(1);
            if (++calls % 2) dlclose(library);
        }
    }
"""

# gcc sees that `leaf` needs no aligned stack, so on x86_64 `middle` makes no frame.
UNALIGNED_CALLER = """
    static volatile int sum;
    __attribute__((noinline)) static void leaf(int number) { sum += number; }
    __attribute__((noinline)) static void middle(int number) { leaf(number); sum++; }
    int main(void) {
        for (volatile int i = 0; i < 7; i++) middle(i);
    }
"""


class RuntimeCase(HostCase):
    def assert_unchanged(self, words, command, **options):
        alone = run(*command, **options)
        probed = probe(*words, "-o", self.folder / "report", "--", *command, **options)
        self.assertEqual((probed.returncode, probed.stdout), (alone.returncode, alone.stdout), (command, probed.stderr))

    def total(self, report, name="work"):
        self.whole(report)
        return sum(row["calls"] for row in report["functions"] if row["name"] == name)

    def past_stripped(self, report, *paths):
        """A report without its entries for these programs, in which a name could not be looked for."""
        self.assertEqual(sorted((Path(entry["program"]).name, "stripped" in entry["reason"])
                                for entry in report["unprobed"]), sorted((path.name, True) for path in paths))
        return report | {"unprobed": []}

    def check_subcommands(self, path):
        for mode in MODES:
            self.assertEqual(self.calls_seen(mode, "--", path, "calls", "fork"), 1002, (path, mode))

    def check_threads(self, path):
        report = self.report("count", "work", "--by", "tid", "--", path, "threads")
        self.assertEqual(calls_by_key(report), [1000] * 12, path)

    def check_stacks(self, path):
        words = ("work", "--format", "folded", "--", path, "threads", "sort", "signals")
        lines = self.output("stacks", *words)
        self.assertRegex(lines, rf"(?m)^[^[]*;run_thread;outer;work {THREAD_CALLS}$", path)
        self.assertRegex(lines, r";main;sorts;.*by_value;outer;work 1\n", path)
        self.assertRegex(lines, r";main;(signals;)?.*raise;.*on_signal;outer;work 1\n", path)

    def check_libc(self, path):
        (call,) = self.trace("libc:chdir", "--", path, "libc")
        self.assertIn('"/no/such/folder"', json.dumps(call), path)
        self.assertIn("ENOENT", json.dumps(call), path)
        report = self.report("count", "libc:strlen", "--if", 'arg0 == "a string"', "--", path, "libc")
        self.assertEqual(sum(calls(report).values()), 1000, path)
        result = probe("inject", "libc:chdir", "--return", "-1", "--errno", "EIO", "--", path, "libc")
        self.assertRegex(result.stdout, "^-1 (I/O|Input/output) error\n", path)
        self.assertIn("uses_libc", self.output("heap", "--", path, "libc"), path)

    def check_library(self, path):
        self.assertEqual(self.whole(self.report("latency", "plugged", "--", path, "load", PLUGIN), "plugged"), 2, path)

    def check_thread_data(self, path):
        """The library comes with the program, or later. Its constructor leaves 42."""
        for environment in ({"LD_PRELOAD": str(TLS_PLUGIN)}, {}):
            words = ("plugged", "--if", "sum == 42", "--", path, "load", TLS_PLUGIN)
            report = self.report("count", *words, env=environment)
            self.assertEqual(self.whole(report, "plugged"), 1, (path, environment))

    def check_attach(self, path, *child):
        process = self.ready(path, "serve", *child)
        self.order(process, "t")
        for mode in ("count", "latency"):
            watcher = self.watch(mode, "work", "-p", process.pid)
            self.order(process, "ctfs")
            self.assertEqual(self.total(self.last_report(watcher)), 1000 + THREAD_CALLS + 2 + 1 + 1000, (path, mode))
            wait_until(lambda: not is_probed(process.pid))
            self.order(process, "t")
        process.stdin.close()
        self.assertEqual(process.wait(), 0)


class Launched(RuntimeCase):
    def test_each_subcommand(self):
        for path in NAMED:
            self.check_subcommands(path)

    def test_threads_on_used_and_dirty_stacks_are_told_apart(self):
        for path in NAMED:
            self.check_threads(path)

    def test_with_every_function_probed_it_cannot_tell(self):
        for path in NAMED + STRIPPED:
            targets = ["*", "libc:*"] if path.name == "portable-musl" else ["*"]
            environment = {"LD_PRELOAD": str(PLUGIN), "OTHER": "1"}
            self.assert_unchanged(["latency", *targets], [path, *EVERYTHING], env=environment)

    def test_stacks_go_through_libc_and_signals(self):
        for path in NAMED:
            self.check_stacks(path)

    def test_a_cancelled_call_is_timed_until_then(self):
        for path in NAMED:
            (row,) = self.report("latency", "sleeper", "--", path, "cancel")["functions"]
            self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (1, 1, 0), path)

    def test_libc_has_its_names_types_errno_and_heap(self):
        for path in NAMED:
            self.check_libc(path)

    def test_a_glob_of_libc_leaves_the_program_out(self):
        seen = calls(self.report("count", "libc:*", "--", NAMED[0], "libc", "calls"))
        self.assertEqual((seen["chdir"], "work" in seen, "main" in seen), (1, False, False))

    def test_calls_before_libc_has_set_up_its_thread(self):
        seen = calls(self.report("latency", "__libc_setup_tls", "main", "--", NAMED[0], "calls"))
        self.assertEqual(seen, {"__libc_setup_tls": 1, "main": 1})

    def test_bad_pointers_under_any_mask(self):
        for path in NAMED:
            words = ["count", "work", "--if", 'text == "good" && number == 0', "--format", "json"]
            self.assert_unchanged(words, [path, "signals"])
            self.assertEqual(self.whole(json.loads((self.folder / "report").read_text())), 2, path)

    def test_a_library_that_musl_loads(self):
        for path in built("musl"):
            self.check_library(path)
            self.check_thread_data(path)

    def test_frames_name_musl_as_rows_do(self):
        for path in built("musl"):
            (row,) = self.report("count", "libc:qsort", "--", path, "sort")["functions"]
            stacks = self.output("stacks", "work", "--format", "folded", "--", path, "sort")
            self.assertIn(f"{row['module']}:0x", stacks)

    def test_calls_before_musl_starts_the_agent_are_marked(self):
        for path in built("musl"):
            report = self.report("count", "_start", "libc:__libc_start_main", "main", "--", path)
            self.assertEqual(json.dumps(report).count("before the agent starts"), 2)

    def test_exceptions(self):
        for name, target in (("thrower-static", "*_frame"), ("thrower-stripped", "*")):
            self.assert_unchanged(["latency", target], [FIXTURES / name], input="a\nt\n")

    def test_no_libc(self):
        for mode in ("count", "latency"):
            report = self.report(mode, "work", "--by", "tid", "--", BARE, input="a")
            self.assertEqual(calls_by_key(report), [20000] * 3 + [20001], mode)

    def test_under_another_tracer(self):
        command = (program("strace"), "-f", "-o", os.devnull, PROBE, "count", "work", "--format", "json", "--")
        self.need_to_run(*command[:4], "true")
        self.assertEqual(self.whole(json.loads(run(*command, NAMED[0], "calls").stderr)), 1000)
        (entry,) = json.loads(run(*command, USUAL, "spawn", NAMED[0], "calls").stderr)["unprobed"]
        self.assertIn("takes ptrace", entry["reason"])

    def test_what_cannot_work_is_refused_before_it_runs(self):
        for words, message in (
            *((["load", FIXTURES / "handlers.so", "--", path], "glibc 2.35") for path in NAMED),
            (["heap", "--", STRIPPED[0]], "stripped, so its allocator cannot be found; give its addresses"),
            (["count", "--trap", "work", "--", NAMED[0]], "needs a trap, which only a program with a shared glibc"),
            (["list", "--trap", "work", "--", NAMED[0]], "needs a trap, which only a program with a shared glibc"),
        ):
            self.assertEqual(self.assert_fails([*words, "self"], message).stdout, "")


class Children(RuntimeCase):
    def test_from_each_kind_to_the_next(self):
        kinds = [USUAL, *NAMED, *STRIPPED]
        for how in ("spawn", "exec", "thread-exec"):
            command = [word for path in kinds for word in (path, "calls", how)] + [BARE, USUAL, "calls", "self"]
            self.assert_unchanged(["count", "work", "--format", "json"], command, input="")
            returns = how == "spawn"
            wanted = (1 + len(NAMED)) * (1000 + returns) + 1 + 1000
            report = self.past_stripped(json.loads((self.folder / "report").read_text()), *STRIPPED)
            self.assertEqual(self.total(report), wanted, how)

    def test_a_stripped_child_does_not_take_the_advice_away(self):
        result = probe("count", "outter", "--", NAMED[0], "spawn", program("true"))
        self.assertIn("did you mean outer", result.stderr.splitlines()[-1])

    def test_an_exec_that_fails(self):
        busy = Path(shutil.copy(NAMED[0], self.folder))
        with busy.open("ab"):
            for path in (USUAL, *NAMED):
                self.assert_unchanged(["count", "work", "--format", "json"], [path, "exec", busy])
                self.assertEqual(self.total(json.loads((self.folder / "report").read_text())), 1, path)


class Edges(RuntimeCase):
    def compile(self, source, *options, linking="-static"):
        path = self.folder / "edge"
        result = run(program("cc"), "-O2", linking, *options, "-o", path, "-", input=source)
        self.assertEqual(result.returncode, 0, result.stderr)
        return path

    def assemble(self, source):
        if platform.machine() != "x86_64":
            self.skipTest("it is written for x86_64")
        return self.compile(".globl _start\n" + source, "-nostdlib", "-xassembler")

    def reason_left_out(self, *command):
        self.assert_unchanged(["count", "work", "--format", "json"], command)
        (entry,) = json.loads((self.folder / "report").read_text())["unprobed"]
        return entry["reason"]

    def test_every_function_is_listed(self):
        for path in NAMED + STRIPPED:
            result = probe("list", "*", "--", path)
            self.assertEqual(result.returncode, 0, (path, result.stderr))
            self.assertGreater(len((result.stdout + result.stderr).splitlines()), 10, path)

    def test_a_name_in_a_program_that_has_none(self):
        for path in STRIPPED:
            self.assert_fails(["count", "malloc", "--", path], "has no symbols")

    def test_a_glob_says_that_it_misses_the_functions_of_a_stripped_musl(self):
        for path in built("musl-stripped", "musl-static"):
            skipped = json.dumps(self.report("count", "*", "--", path, "calls")["skipped"])
            self.assertEqual("musl is stripped" in skipped, path in STRIPPED, path)

    def compile_for_musl(self, source, *options):
        compiler = shutil.which(f"{platform.machine()}-linux-musl-gcc")
        if not compiler:
            self.skipTest("it needs musl's compiler")
        result = run(compiler, "-Os", *options, "-o", self.folder / "edge", "-xc", "-", input=source)
        self.assertEqual(result.returncode, 0, result.stderr)
        return self.folder / "edge"

    def test_unwind_tables_that_no_header_leads_to(self):
        path = self.compile_for_musl(UNALIGNED_CALLER, "-s", "-Wl,--no-eh-frame-hdr")
        self.assertEqual(list(calls(self.report("count", "edge:*", "--", path)).values()).count(7), 2)

    def test_a_stack_goes_through_a_frame_that_is_not_aligned(self):
        for tables in ("-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"):
            path = self.compile_for_musl(UNALIGNED_CALLER, tables)
            self.assertIn(";main;middle;leaf 7\n", self.output("stacks", "leaf", "--format", "folded", "--", path))

    def test_a_handler_that_gets_no_relay_is_reported(self):
        source = """
            #include <signal.h>
            #include <stdio.h>
            static void on_fault(int signal, siginfo_t *info, void *context) {}
            int main(int count, char **words) {
                struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = count > 1 ? SA_SIGINFO : 0};
                sigaction(SIGSEGV, &action, NULL);
                while (puts("ready"), fflush(stdout), getchar() != EOF) {}
            }
        """
        path = self.compile(source, "-s", "-xc")
        self.assertNotIn("hazards", self.report("count", "*", "--", path, input=""))
        launched = self.report("count", "*", "--", path, "context", input="")
        attached = self.last_report(self.watch("count", "*", "-p", self.ready(path, "context").pid))
        recording = self.folder / "recording"
        probe("record", "*", "-o", recording, "--", path, "context", input="")
        for report in launched, attached, self.report("report", recording):
            self.assertIn("detour's pc", report["hazards"][0]["reason"])
            self.assertEqual(report["unprobed"], [])

    def test_a_break_that_our_code_stops_is_reported(self):
        source = """
            #include <stdio.h>
            #include <stdlib.h>
            #include <unistd.h>
            int main(int count, char **words) {
                int grown = 0;
                while (grown < atoi(words[1]) && sbrk(1 << 20) != (void *)-1) grown++;
                printf("%d", grown);
            }
        """
        path, report = self.compile(source, "-xc"), self.folder / "report"
        for megabytes in (8, 2200):
            grown = probe("count", "main", "-o", report, "--format", "json", "--", path, megabytes).stdout
            is_stopped = grown != run(path, megabytes).stdout
            self.assertEqual("reached a probe's code" in report.read_text(), is_stopped, (megabytes, grown))
            self.assertFalse(is_stopped and megabytes == 8)

    def test_the_heap_of_a_stripped_program_by_address(self):
        symbols = {words[-1]: words[0] for words in map(str.split, run(program("nm"), NAMED[0]).stdout.splitlines())}
        path = self.folder / "stripped"
        run(program("strip"), "-o", path, NAMED[0])
        words = ("--alloc", f"0x{symbols['malloc']}(size:u64)", "--free", f"0x{symbols['free']}(block:ptr)")
        self.assertIn("leaked 12345 bytes in 1 block", self.output("heap", *words, "--", path, "libc"))

    def test_the_libraries_of_a_stripped_program(self):
        path = self.compile(LOADER, "-s", "-xc")
        report = self.report("count", "plugged", "--", path, PLUGIN, input="cc")
        self.assertEqual(self.whole(self.past_stripped(report, path), "plugged"), 4)
        for before in ("", "c"):
            process = self.ready(path, PLUGIN)
            self.order(process, before)
            watcher = self.watch("count", f"{PLUGIN.name}:plugged", "*", "-p", process.pid)
            self.order(process, "cc")
            self.assertEqual(self.whole(self.last_report(watcher), "plugged"), 4 - len(before))
            self.order(process, "c")

    def test_the_thread_data_of_a_static_programs_library(self):
        """Its constructor leaves 42, each time that it is loaded."""
        plugin = FIXTURES / "portable-fixed-tls-plugin.so"
        words = ("count", f"{plugin.name}:plugged", "--if", "sum == 42")
        path = self.compile(LOADER, "-xc")
        self.assertEqual(self.whole(self.report(*words, "--", path, plugin, input="ccc"), "plugged"), 2)
        run(program("strip"), path)
        self.assertEqual(self.whole(self.report(*words, "--", path, plugin, input="ccc"), "plugged"), 2)

    def test_a_second_libc_comes_and_goes_and_runs_a_program(self):
        source = f'int system(const char *); long plugged(long n) {{ return n + system("{USUAL} calls"); }}'
        library = self.compile(source, "-fPIC", "-xc", linking="-shared").rename(self.folder / "library.so")
        path = self.compile(LOADER, "-xc")
        self.need_to_run(path, library, input="cc")
        self.assertEqual(self.total(self.report("count", "work", "--", path, library, input="cc")), 2000)
        run(program("strip"), path)
        report = self.report("count", "work", "--", path, library, input="cc")
        self.assertEqual(self.total(self.past_stripped(report, path)), 2000)

    def test_a_library_in_a_gap_between_the_segments_of_the_program(self):
        if FIXTURES / "portable-static-pie" not in NAMED:
            self.skipTest("there are no static PIEs")
        path = self.compile(LOADER, "-DFILLS_GAPS", "-xc", "-Wl,-z,max-page-size=0x200000", linking="-static-pie")
        lines = self.output("stacks", "plugged", "--format", "folded", "--", path, PLUGIN, input="c")
        self.assertRegex(lines, r"(?m);main;plugged 1$")

    def test_the_return_from_a_signal_takes_no_stack(self):
        source = """
            #include <signal.h>
            #include <stdio.h>
            static char stack[1 << 16];
            __attribute__((noinline)) void work(int signal) { __asm__ volatile("" : : "r"(signal)); }
            static void on_signal(int signal) { (void)signal; }
            int main(void) {
                size_t unused = 0;
                sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
                sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
                work(raise(SIGUSR1));
                while (!stack[unused]) unused++;
                printf("%zu", unused);
            }
        """
        path = self.compile(source, "-xc")
        self.assertAlmostEqual(int(probe("count", "work", "--", path).stdout), int(run(path).stdout), delta=64)

    def test_a_child_with_no_room_for_the_agent_runs_untouched(self):
        for limit in ("--as=1900000", "--data=900000"):
            command = (USUAL, "exec", program("prlimit"), limit, NAMED[0], "calls")
            self.need_to_run(*command)
            self.assertIn("no room", self.reason_left_out(*command))

    def test_a_child_with_no_place_for_the_bootstrap_runs_untouched(self):
        path = self.assemble(".balign 4096; .skip 4095; _start: mov $60,%eax; xor %edi,%edi; syscall")
        self.assertIn("last byte", self.reason_left_out(USUAL, "exec", path))

    def test_a_child_that_may_not_map_the_agent_runs_untouched(self):
        """The filter looks at a descriptor, so the agent cannot foresee its answer, as with a security module."""
        source = """
            #include <errno.h>
            #include <linux/filter.h>
            #include <linux/seccomp.h>
            #include <stddef.h>
            #include <sys/mman.h>
            #include <sys/prctl.h>
            #include <sys/syscall.h>
            #include <unistd.h>
            #define LOAD(at) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at)
            #define ARGUMENT(n) offsetof(struct seccomp_data, args[n]) + 4 * (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
            void work(void) {}
            int main(int count, char **words) {
                struct sock_filter steps[] = {
                    LOAD(offsetof(struct seccomp_data, nr)), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 0, 7),
                    LOAD(ARGUMENT(3)), BPF_JUMP(BPF_JMP | BPF_JEQ, MAP_PRIVATE | MAP_FIXED, 0, 5),
                    LOAD(ARGUMENT(2)), BPF_JUMP(BPF_JMP | BPF_JSET, PROT_EXEC, 0, 3),
                    LOAD(ARGUMENT(4)), BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0),
                    BPF_STMT(BPF_RET, ANSWER), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                };
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                return prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){10, steps}) || execv(words[1], words + 1);
            }
        """
        for answer in ("SECCOMP_RET_ERRNO | EACCES", "SECCOMP_RET_TRAP"):
            path = self.compile(source, f"-DANSWER={answer}", "-xc", linking="-no-pie")
            command = (path, NAMED[0], "self", "signals")
            self.need_to_run(*command)
            self.assertRegex(self.reason_left_out(*command), "may not map the agent: [^;]*$")
        path = self.compile(source, "-DANSWER=SECCOMP_RET_ERRNO | EACCES", "-xc", linking="-no-pie")
        self.assertIn("forbid mapping the agent", run(path, PROBE, "count", "work", "--", NAMED[0]).stderr)

    def test_a_child_whose_memory_cannot_be_written_runs_untouched(self):
        self.need_root()
        script = 'mount -o remount,bind,ro /proc && exec "$@"'
        inside = [*self.unshare("--mount"), "sh", "-c", script, "sh"]
        self.need_to_run(*inside, "true")
        for how, path in (("spawn", NAMED[0]), ("thread-exec", NAMED[-1])):
            command = (USUAL, how, path, "self", "signals", "exec", USUAL, "self")
            alone = run(*inside, *command)
            probed = run(*inside, PROBE, "count", "work", "--format", "json", "--", *command)
            self.assertEqual((probed.returncode, probed.stdout), (alone.returncode, alone.stdout), probed.stderr)
            (entry,) = json.loads(probed.stderr)["unprobed"]
            self.assertRegex(entry["reason"], "does not let us write to its memory: [^;]*$")

    def test_a_system_call_that_cannot_be_watched_is_reported(self):
        source = """
            .type work,@function; .type _start,@function; .type syscall,@function
            _start: .cfi_startproc; call work; mov $60,%eax; xor %edi,%edi; syscall; .cfi_endproc; .size _start,.-_start
            work: .cfi_startproc; mov $39,%eax; ret; .cfi_endproc; .size work,.-work
            syscall: .cfi_startproc; .rept 401; syscall; .endr
            ret; .cfi_endproc; .size syscall,.-syscall
        """
        path = self.assemble(source)
        self.assertIn("would not be followed", self.reason_left_out(path))
        run(program("strip"), path)
        self.assertIn("would not be followed", self.reason_left_out(USUAL, "exec", path))

    def test_one_beside_the_usual_libc_is_reported_too(self):
        if platform.machine() != "x86_64":
            self.skipTest("elsewhere a branch always fits")
        source = """
            #define FUNCTION(name, code) \\
                ".type " name ",@function;" name ": .cfi_startproc;" code "; .cfi_endproc; .size " name ",.-" name ";"
            __asm__(FUNCTION("before", ".fill 200,1,0xf4") FUNCTION("cramped", "syscall")
                    FUNCTION("after", ".fill 200,1,0xf4"));
            void work(void) {}
            int main(void) {}
        """
        self.assertIn("would not be followed", self.reason_left_out(self.compile(source, "-xc", linking="-no-pie")))

    def test_an_exec_through_a_system_call_in_no_function(self):
        source = """
            _start: lea 16(%rsp),%rsi; mov (%rsi),%rdi; xor %edx,%edx; mov $59,%ecx; call 1f; ud2; .skip 200,0x90
            1: mov %rcx,%rax; syscall; ret; .balign 256
        """
        path = self.assemble(source)
        run(program("strip"), path)
        self.assertEqual(self.total(self.report("count", "work", "--", path, USUAL, "calls")), 1000)

    def cramped_exec(self, before, behind):
        """Its system call is in no function, and the bytes behind spell addresses below zero."""
        path = self.assemble(f"""
            _start: lea 16(%rsp),%rsi; mov (%rsi),%rdi; xor %edx,%edx; mov $59,%ecx; {before}; call 1f; ud2
            .skip 200,0x90
            1: mov %rcx,%rax; syscall; ret
            2: {behind}; .skip 200,0xf4
        """)
        run(program("strip"), path)
        return path, USUAL, "calls"

    def test_code_behind_a_system_call_makes_room_for_its_branch(self):
        for before, behind in (
            ("call 2f", "mov $0x80808080,%eax; ret"),
            ("jmp 3f; 4:", "mov $0x80808080,%eax; jmp 4b; 3: jmp 2b"),
        ):
            report = self.report("count", "work", "--", *self.cramped_exec(before, behind))
            self.assertEqual(self.total(report), 1000, before)

    def test_data_behind_a_system_call_is_left_alone(self):
        command = self.cramped_exec("cmpl $0x808080b8,2f; je 3f; ud2; 3:", "mov $0x80808080,%eax; ret")
        self.assertIn("would not be followed", self.reason_left_out(USUAL, "exec", *command))

    def test_another_libc_is_not_taken_for_musl(self):
        source = """
            _start: .rept 64; nop; .endr
            mov $218,%eax; syscall; mov $60,%eax; xor %edi,%edi; syscall
            .asciz "/dev/null"
        """
        for thread_data in (
            '.section .tbss,"awT",@nobits; .skip 4',
            ".rept 64; nop; .endr; mov $158,%eax; syscall",
            "wrfsbase %rax; mov %fs:32,%rax",
        ):
            self.assert_fails(["count", "*", "--", self.assemble(source + thread_data)], "neither glibc's nor musl's")


class Running(RuntimeCase):
    def test_each_kind(self):
        for path in NAMED:
            self.check_attach(path, NAMED[0], "calls")

    def test_the_agent_leaves(self):
        for path in built("static", "musl"):
            process = self.ready(path, "serve")
            before = anonymous_mappings(process.pid)
            watcher = self.watch("count", "work", "-p", process.pid)
            self.order(process, "c")
            self.assertEqual(self.whole(self.last_report(watcher)), 1000)
            self.assertEqual(anonymous_mappings(process.pid), before, path)

    def test_no_libc(self):
        process = self.ready(BARE)
        for mode in ("count", "latency"):
            watcher = self.watch(mode, "work", "-p", process.pid)
            self.order(process, "a")
            self.assertEqual(self.whole(self.last_report(watcher)), 80000)
            self.order(process, "a")

    def test_in_a_container_with_no_other_file(self):
        self.need_root()
        enter = self.unshare("--mount", "--pid", "--fork", "--kill-child")
        shutil.copy(NAMED[-1], self.folder / "program")
        process = self.ready(*enter, f"--root={self.folder}", "/program", "serve", "/program", "calls")
        inner = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
        watcher = self.watch("count", "work", "-p", inner)
        self.order(process, "cs")
        self.assertEqual(self.total(self.last_report(watcher)), 2001)


class FixedAddresses(RuntimeCase):
    """Without ASLR, as under a debugger, libraries lie so high that half of all puns lead to no address."""

    def setUp(self):
        super().setUp()
        self.fixed = (program("setarch"), "-R")
        self.need_to_run(*self.fixed, "true")

    def test_children(self):
        command = [word for path in NAMED for word in (path, "calls", "exec")] + [USUAL, "calls"]
        report = self.report("count", "work", "--", *self.fixed, *command)
        self.assertEqual(self.total(report), 1000 * (len(NAMED) + 1))

    def test_a_running_musl(self):
        for path in built("musl"):
            process = self.ready(*self.fixed, path, "serve")
            watcher = self.watch("count", "work", "-p", process.pid)
            self.order(process, "c")
            self.assertEqual(self.total(self.last_report(watcher)), 1000)

    def test_all_of_libc_and_the_vdso_among_threads(self):
        process = self.ready(*self.fixed, FIXTURES / "resident")
        for mode in ("count", "latency"):
            watcher = self.watch(mode, "work", "libc:*", "-p", process.pid)
            self.order(process, "w")
            report = self.last_report(watcher)
            self.assertEqual(calls(report)["work"], 1)
            self.assertLess(len([row for row in report["skipped"] if "trap" in row["reason"]]), 5)


class RealPrograms(RuntimeCase):
    def test_busybox(self):
        busybox = program("busybox")
        if "INTERP" in run(program("readelf"), "-l", busybox).stdout:
            self.skipTest("busybox is not static")
        script = "echo c b a | tr ' ' '\\n' | sort | awk '{ print NR, $1 }'; readlink /proc/self/exe; env; exit 3"
        for mode in ("count", "latency"):
            self.assert_unchanged([mode, "*", "--format", "json"], [busybox, "sh", "-c", script], env={})
            report = json.loads((self.folder / "report").read_text())
            self.assertGreater(sum(row["calls"] > 0 for row in report["functions"]), 100)
            self.assertEqual(report.get("unprobed", []), [])

    def test_rust(self):
        path = self.folder / "panics"
        source = """
            struct Loud;
            impl Drop for Loud { fn drop(&mut self) { println!("dropped") } }
            #[no_mangle] #[inline(never)] pub fn work(n: u32) { let _loud = Loud; assert!(n % 2 == 0) }
            fn main() { for n in 0..4 { println!("{}", std::thread::spawn(move || work(n)).join().is_ok()) } }
        """
        result = run(program("rustc"), "-Ctarget-feature=+crt-static", "-o", path, "-", input=source)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assert_unchanged(["latency", "*"], [path])
        self.assertEqual(self.calls_seen("count", "--", path), 4)
        run(program("strip"), path)
        self.assert_unchanged(["latency", "*"], [path])


class OldGlibc(RuntimeCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(os.environ.get("OLD_ROOT", BUILD / "old-root"))
        if os.environ.get("VERIFY_FULL") and not cls.root.exists():
            run(Path(__file__).with_name("old-root"), cls.root)
        loaders = list(cls.root.glob("lib/*/ld-2.*.so"))
        if not loaders:
            raise unittest.SkipTest("there is no old root")
        lib, cls.path = loaders[0].parent, cls.root / "portable"
        files, headers = cls.root / "usr/lib" / lib.name, cls.root / "usr/include"
        own = run("cc", "-print-file-name=include").stdout.strip()
        words = ["cc", "-O2", "-g", "-fno-ipa-cp", "-D_GNU_SOURCE", "-DLOADS", "-nostdinc", "-nostdlib", "-o", cls.path]
        words += [f"-isystem{folder}" for folder in (headers, headers / lib.name, own)]
        words += [files / "Scrt1.o", files / "crti.o", Path(__file__).parents[1] / "fixtures/portable.c"]
        words += [lib / "libpthread.so.0", lib / "libdl.so.2", lib / "libc.so.6", files / "libc_nonshared.a"]
        words += [*loaders, files / "crtn.o", f"-Wl,-dynamic-linker,{loaders[0]},-rpath,{lib},--disable-new-dtags"]
        sys.stderr.write(run(*words).stderr)

    def test_launched(self):
        for check in (self.check_subcommands, self.check_threads, self.check_stacks, self.check_libc):
            check(self.path)
        self.check_library(self.path)
        self.check_thread_data(self.path)
        self.assert_unchanged(["latency", "*", "libc:*"], [self.path, *EVERYTHING])
        report = self.report("count", "libc:pthread_join", "--", self.path, "threads")
        self.assertEqual(calls(report), {"pthread_join": 12})

    def test_namespaces(self):
        words = [word for how in ("load-apart", "load", "load-apart") for word in (how, PLUGIN)]
        self.assertEqual(self.total(self.report("latency", "plugged", "--", self.path, *words), "plugged"), 6)

    def test_running(self):
        self.check_attach(self.path, NAMED[0], "calls")

    def test_bash_in_its_root(self):
        self.need_root()
        command = [*self.unshare("--mount", "--pid", "--fork", "--mount-proc"), f"--root={self.root}"]
        command += ["/bin/bash", "-c", "for i in 1 2; do bash -c 'echo $_'; done"]
        (self.root / "proc").mkdir(exist_ok=True)
        self.need_to_run(*command)
        self.assert_unchanged(["count", "bash:echo_builtin", "libc:*", "--format", "json"], command)
        self.assertEqual(self.total(json.loads((self.folder / "report").read_text()), "echo_builtin"), 2)
