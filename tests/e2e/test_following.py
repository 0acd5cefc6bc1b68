"""Nothing is lost, however the program or probe ends; and the shim on its own."""

import json
import os
import re
import resource
import shlex
import shutil
import signal
from pathlib import Path

from harness import FIXTURES, PROBE, SHIM, SUBJECT, Case, calls, probe, program, run

FEW_FILES = FIXTURES / "few_files"


def loader_of(path):
    return re.search(rb"/lib[^\0]*/ld[^\0]*", Path(path).read_bytes())[0].decode()


class Following(Case):
    def test_threads_fork_spawn_and_exec(self):
        for mode in ("count", "latency"):
            self.assertEqual(calls(self.report(mode, "work", "--", SUBJECT, "family", 20000)), {"work": 160000})
        lines = self.trace("work", "--", SUBJECT, "family", 2)
        self.assertEqual(
            (len(lines), len({line["pid"] for line in lines}), len({line["tid"] for line in lines})), (16, 3, 7)
        )

    def test_a_child_that_lacks_the_module_just_runs(self):
        report = self.report(
            "count", "subject:work", "--", program("sh"), "-c", f"ls >/dev/null; {SUBJECT} work 5; exit 3", status=3
        )
        self.assertEqual(calls(report), {"work": 5})

    def test_a_program_that_is_run_through_its_loader(self):
        for mode, start in (("count", ()), ("latency", (program("env"),))):
            report = self.report(mode, "work", "--", *start, loader_of(SUBJECT), SUBJECT, "work", 5)
            self.assertEqual((calls(report), report["unprobed"]), ({"work": 5}, []))
        words = (loader_of(SUBJECT), SUBJECT, "plugin", FIXTURES / "libplugin1.so")
        self.assertEqual(calls(self.report("count", "plugin_work", "--", *words)), {"plugin_work": 2})

    def test_a_static_program_that_is_given_to_a_loader(self):
        words = (loader_of(SUBJECT), "--library-path", "/", FIXTURES / "portable-static", "self")
        self.assert_fails(["count", "work", "--", *words], "static program")
        self.assertEqual(calls(self.report("count", "work", "--", words[0], words[3], "calls")), {"work": 1000})
        self.assertEqual(probe("count", "work", "--", words[0], *words[3:]).stdout, run(words[0], *words[3:]).stdout)
        alone = run(program("env"), *words)
        result = probe("count", "libc:malloc", "--", program("env"), *words)
        self.assertEqual(result.stdout, alone.stdout)
        self.assertRegex(result.stderr, "not probed: .* static program")

    def test_a_list_of_libraries_does_not_name_the_agent(self):
        for words in (("LD_TRACE_LOADED_OBJECTS=1", SUBJECT), (loader_of(SUBJECT), "--list", SUBJECT)):
            result = probe("count", "libc:malloc", "--", program("env"), *words)
            self.assertIn("libc.so.6", result.stdout)
            self.assertNotIn(SHIM.name, result.stdout)
            self.assertIn("only lists its libraries", result.stderr)

    def test_a_library_that_is_loaded_later(self):
        report = self.report("count", "plugin_work", "--", SUBJECT, "plugin", FIXTURES / "libplugin1.so")
        self.assertEqual(calls(report), {"plugin_work": 2})

    def test_exit_crash_and_kill_still_report(self):
        for how, status in ((0, 7), (signal.SIGSEGV.value, 139), (signal.SIGKILL.value, 137)):
            self.assertEqual(calls(self.report("count", "work", "--", SUBJECT, "end", how, status=status)), {"work": 1})
            text = self.output("trace", "ends(how:s32)", "--", SUBJECT, "end", how, status=status)
            self.assertIn(f"ends(how={how}) <never returned>", text)

    def test_a_daemon_that_closes_every_descriptor(self):
        self.assertEqual(calls(self.report("count", "work", "--wait", "--", SUBJECT, "daemon", 9)), {"work": 9})

    def test_a_hang_up_that_the_command_outlives_does_not_end_the_wait(self):
        script = f"trap '' HUP; echo ready; read line; {SUBJECT} daemon 9"
        process = self.start(PROBE, "count", "work", "--wait", "--", program("sh"), "-c", script)
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        self.assertIn(" 9  subject:work", process.communicate("\n")[1])

    def test_children_that_probe_inherits_are_not_waited_for(self):
        result = run(program("bash"), "-c", f"{PROBE} count work -- {SUBJECT} daemon 9 > >(cat)")
        self.assertRegex(result.stderr, r"^ +calls.*\n +9  subject:work\n$")

    def test_wait_takes_its_seconds_as_the_next_word_too(self):
        self.assertEqual(self.report("count", "work", "--wait", "1", "--", SUBJECT, "work", 1)["skipped"], [])

    def test_ctrl_c_reports(self):
        process = self.start(PROBE, "count", "work", "--", SUBJECT, "read", start_new_session=True)
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        self.assertIn("subject:work", process.stderr.read())
        self.assertEqual(process.wait(), 130)

    def test_a_dead_or_stopped_probe_never_hangs_the_program(self):
        for how in (signal.SIGKILL, signal.SIGSTOP):
            script = "import os; print(flush=True); input(); [os.getppid() for _ in range(1500000)]; print('done')"
            words = ["record", "libc:getppid", "-o", self.folder / "out", "--", program("python3"), "-c", script]
            # In our process group, the kernel would continue it if that group were orphaned meanwhile.
            process = self.start(PROBE, *words, start_new_session=True)
            process.stdout.readline()
            process.send_signal(how)
            print(file=process.stdin, flush=True)
            self.assertEqual(process.stdout.readline(), "done\n")
        self.assertIn("stopped", Path(f"/proc/{process.pid}/status").read_text())
        process.send_signal(signal.SIGCONT)
        notes = process.stderr.read()
        self.assertEqual(process.wait(), 0)
        self.assertRegex(notes, r"dropped \d+ events")

    def test_descriptors_preloads_and_input_pass_through(self):
        script = "ls /proc/self/fd; cat; echo $LD_PRELOAD"
        environment = {**os.environ, "LD_PRELOAD": "libm.so.6"}
        plain = run(program("sh"), "-c", script, input="text\n", env=environment)
        probed = probe("count", "malloc", "--", program("sh"), "-c", script, input="text\n", env=environment)
        self.assertEqual(probed.stdout, plain.stdout)

    def test_a_limit_on_address_space(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

        self.assertEqual(calls(self.report("latency", "work", "--", SUBJECT, "work", 5, preexec_fn=limit)), {"work": 5})

    def test_a_child_with_few_free_descriptors(self):
        dynamic, static = (SUBJECT, "work", 1000), (FIXTURES / "portable-static", "calls")
        cases = (dynamic, 1, True), (static, 0, False), (static, 1, False), (static, 2, True)
        for command, free, is_followed in cases:
            for how in ("exec", "spawn"):
                report = self.report("count", "work", "libc:setrlimit", "--", FEW_FILES, free, how, *command)
                reasons = ["limit on open files" in entry["reason"] for entry in report["unprobed"]]
                self.assertEqual((calls(report).get("work"), reasons), (1000, []) if is_followed else (None, [True]))

    def test_probe_itself_with_few_free_descriptors(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (4, 64))

        for command in ((SUBJECT, "work", 1000), (FIXTURES / "portable-static", "calls")):
            self.assertEqual(calls(self.report("count", "work", "--", *command, preexec_fn=limit)), {"work": 1000})
        result = probe("count", "malloc", "--", program("sh"), "-c", "ulimit -n", preexec_fn=limit)
        self.assertEqual(result.stdout, "4\n")
        result = run(FEW_FILES, 1, "exec", PROBE, "count", "work", "--", SUBJECT, "work", 1)
        self.assertEqual(result.returncode, 125)
        self.assertIn("limit on open files", result.stderr)


class Standalone(Case):
    def shim(self, words, *command):
        return run(*command, env={**os.environ, "LD_PRELOAD": str(SHIM), "PROBE": words}, cwd=self.folder)

    def test_each_process_reports_for_itself(self):
        self.shim("count work --format json -o 'out file'", SUBJECT, "family", 10)
        reports = {path.name: calls(json.loads(path.read_text())) for path in self.folder.iterdir()}
        self.assertEqual(reports.pop("out file"), {"work": 60})
        self.assertEqual(list(reports.values()), [{"work": 10}] * 2)
        self.assertTrue(all(name.removeprefix("out file.").isdigit() for name in reports))

    def test_results_outlast_exec(self):
        chain = [SUBJECT, "exec", 2, SUBJECT, "exec", 3, SUBJECT, "work", 1]
        out = self.folder / "out"
        for mode in ("count", "latency"):
            self.shim(f"{mode} work --format json -o out", *chain)
            self.assertEqual(calls(json.loads(out.read_text())), {"work": 11})
        self.shim("record work -o out", *chain)
        self.assertEqual(calls(json.loads(probe("report", out, "--format", "json").stdout)), {"work": 11})
        self.shim("stacks work --format folded -o out", *chain)
        counts = re.findall(r";main;do_\w+;(?:\w+;)?(?:work_n_times;)?work (\d+)", out.read_text())
        self.assertEqual(sum(map(int, counts)), 11)
        self.shim("trace work -o out", program("sh"), "-c", f"{shlex.join(map(str, chain))}; true")
        self.assertEqual([path.read_text().count("work(") for path in self.folder.glob("out.*")], [11])
        text = self.shim("trace execve(path:str)", *chain[3:]).stderr
        self.assertRegex(text, r'"/etc/passwd"\) = -1 EACCES\n.*ENOENT\n.*subject"\) <never returned>\n$')

    def test_results_outlast_exec_by_descriptor(self):
        for how in ("fexecve", "execveat"):
            result = self.shim("count libc:getppid", FIXTURES / "execs", how, FIXTURES, "execs")
            self.assertRegex(result.stderr, r"^ +calls.*\n +3  libc.so.6:getppid\n$")

    def test_exec_leaves_no_descriptor_and_loses_no_results(self):
        listing = [program("ls"), "/proc/self/fd"]
        result = self.shim("count work", SUBJECT, "exec", 2, *listing)
        self.assertEqual(result.stdout, self.shim("count work", *listing).stdout)
        self.assertRegex(result.stderr, r"^ +calls.*\n +4  subject:work\n")
        result = self.shim("count work", SUBJECT, "exec", 2, program("env"), "-i", *listing)
        self.assertEqual(result.stdout, run(*listing).stdout)
        self.assertRegex(result.stderr, r"^ +calls.*\n +4  subject:work\n$")
        environment = {**os.environ, "LD_PRELOAD": str(SHIM), "PROBE": "count work"}
        sleeper = self.start(SUBJECT, "exec", 2, FIXTURES / "static", env=environment)
        self.assertRegex("".join(sleeper.stderr.readline() for _ in range(3)), r" 4  subject:work\n.*thread-local data")

    def test_a_process_goes_on_after_an_exec_that_fails(self):
        for name, content in (("text", "no program"), ("script", "#!/no/such\n")):
            (self.folder / name).write_text(content)
            (self.folder / name).chmod(0o755)
        script = """if True:
            import os
            for path in ("text", "script", "script", "."):
                os.getppid()
                try: os.execv(path, [path])
                except OSError: os.getppid()
            print(len(os.listdir("/proc/self/fd")))"""
        result = self.shim("count libc:getppid", program("python3"), "-S", "-c", script)
        self.assertRegex(result.stderr, r"^ +calls.*\n +8  libc.so.6:getppid\n$")
        # The standard three, and the listing's.
        self.assertEqual(result.stdout, "4\n")

    def test_a_trace_goes_on_after_an_exec_with_other_words(self):
        self.shim("trace work -o out", SUBJECT, "exec", 2, "env", "PROBE=trace  work -o out", SUBJECT, "work", 1)
        self.assertEqual((self.folder / "out").read_text().count("work("), 5)

    def test_a_child_with_a_cleaned_environment_reports(self):
        result = self.shim("count work", program("sh"), "-c", f"env -i {SUBJECT} work 7; true")
        self.assertIn(" 7  subject:work", result.stderr)

    def test_the_helper_is_no_child_of_a_program_that_reaps_orphans(self):
        script = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execvp('env', ['env', *sys.argv[1:]])"
        waits = [f"LD_PRELOAD={SHIM}", "PROBE=count malloc", program("python3"), "-c", "import os; os.wait()"]
        self.assertIn("ChildProcessError", run(program("python3"), "-c", script, *waits).stderr)

    def test_the_helper_ends_when_standard_error_was_closed(self):
        script = f"LD_PRELOAD={SHIM} PROBE='count work -o -' {SUBJECT} work 3 2>&-"
        self.assertIn(" 3  subject:work", run(program("sh"), "-c", script).stdout)

    def test_a_fork_drops_nothing(self):
        self.assertRegex(self.shim("trace libc:fork", SUBJECT, "family", 1).stderr, r"^[^\n]* fork\(\) = \d+\n$")

    def test_a_closed_pipe_or_a_full_file_does_not_end_the_program(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        environment = {**os.environ, "LD_PRELOAD": str(SHIM), "PROBE": "trace work"}
        process = self.start(SUBJECT, "work", 10000, env=environment)
        process.stderr.close()
        self.assertEqual(process.wait(), 0)
        environment["PROBE"] = "trace work -o out"
        result = run(SUBJECT, "work", 1000, env=environment, cwd=self.folder, preexec_fn=limit)
        self.assertEqual(result.returncode, 0)
        self.assertIn("File too large", result.stderr)

    def test_standard_output_and_devices(self):
        self.assertIn("subject:work", self.shim("count work -o -", SUBJECT, "work", 1).stdout)
        self.shim("count libc:getppid -o -", program("sh"), "-c", f"{program('echo')} data >data")
        self.assertEqual((self.folder / "data").read_text(), "data\n")
        (self.folder / "data").unlink()
        self.assertIn("branch", self.shim("list libc:getppid", program("grep"), "-c", "root", "/etc/passwd").stdout)
        (self.folder / "null").symlink_to("/dev/null")
        self.shim("count work -o null", SUBJECT, "family", 1)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["null"])

    def test_a_session_that_has_ended_does_not_hide_the_words(self):
        result = self.shim("count work", program("env"), "PROBE_SESSION=1:/no/such", SUBJECT, "work", 3)
        self.assertIn(" 3  subject:work", result.stderr)

    def test_the_report_survives_a_program_that_closes_standard_error(self):
        self.assertIn("libc.so.6:malloc", self.shim("latency malloc", program("grep"), "root", "/etc/passwd").stderr)

    def test_trace_stacks_and_record(self):
        self.assertIn("ends(how=0) <never returned>", self.shim('trace "ends(how:s32)"', SUBJECT, "end", 0).stderr)
        self.assertIn("top;middle;work 6", self.shim("stacks work --format folded", SUBJECT, "tree").stderr)
        self.shim("record work -o out", SUBJECT, "work", 500000)
        self.assertEqual(
            calls(json.loads(probe("report", self.folder / "out", "--format", "json").stdout)), {"work": 500000}
        )

    def test_bad_words_name_their_cause(self):
        for words, message in (
            ("cuont work", "cuont"),
            ("count 'work", "quote"),
            ("count libc:mallco", "malloc"),
            ("count work -p 1", "-p"),
        ):
            result = self.shim(words, SUBJECT, "spin")
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertIn(message, result.stderr)

    def test_a_privileged_program_ignores_the_words(self):
        # Such a program takes its preloads from /etc alone, so it gets one of its own in a mount namespace.
        if os.geteuid() or run(program("unshare"), "-m", "true").returncode:
            self.skipTest("making a mount namespace takes privileges")
        if os.statvfs(self.folder).f_flag & os.ST_NOSUID:
            self.skipTest("the temporary folder allows no set-user-ID programs")
        _, shim, subject = (shutil.copy(path, self.folder) for path in (PROBE, SHIM, SUBJECT))
        (self.folder / "etc").mkdir()
        (self.folder / "etc/ld.so.preload").write_text(f"{shim}\n")
        self.folder.chmod(0o755)
        os.chown(subject, 65534, 65534)
        script = f"mount --bind {self.folder}/etc /etc && PROBE='count work' exec {subject} work 3"
        for mode, report in ((0o755, r" 3  subject:work\n$"), (0o4755, "^$")):
            os.chmod(subject, mode)
            result = run(program("unshare"), "-m", "sh", "-c", script)
            self.assertEqual(result.returncode, 0)
            self.assertRegex(result.stderr, report)

    def test_without_words_it_does_nothing(self):
        result = run(SUBJECT, "work", 1, env={**os.environ, "LD_PRELOAD": str(SHIM)})
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class Explanations(Case):
    def test_mistakes(self):
        for words, message in (
            (["count", "wrok", "--", SUBJECT, "work"], "did you mean work"),
            (["count", "libc:mallco", "--", SUBJECT, "spin"], "did you mean malloc"),
            (["latency", "libc:vfork", "--", SUBJECT, "spin"], "entry probe"),
            (["trace", "work(n:s33)", "--", SUBJECT], "\n  work(n:s33)\n         ^\n"),
            (["trace", "work(n:s32", "--", SUBJECT], "\n  work(n:s32\n            ^\n"),
            (["count", "work", "--if", "arg0 > m", "--", SUBJECT], "\n  arg0 > m\n         ^\n"),
            (["count", "work", "--if", "arg0 > 99999999999999999999", "--", SUBJECT], "fits 64 bits"),
            (["trace", "work(n:s32=[[[[[arg0]]]]])", "--", SUBJECT], "at most 4 levels"),
            (["count", "work", "--format", "svg", "--", SUBJECT], "text, json"),
            (["count", "work", "-o", "/no/such/file", "--", SUBJECT], "/no/such/file"),
            (["count", "work", "--bogus", "--", SUBJECT], "--bogus"),
            (["count", "work"], "-- COMMAND"),
            (["record", "work", "--", SUBJECT], "-o FILE"),
            (["inject", "work", "--return", "1", "--errno", "EWHAT", "--", SUBJECT], "EWHAT"),
            (["inject", "work", "--return", "1", "--when", "0", "--", SUBJECT], "counting from 1"),
        ):
            self.assertEqual(self.assert_fails(words, message).stdout, "")

    def test_a_mistake_leaves_the_output_as_it_was(self):
        path = self.folder / "out"
        for target in ("libc:mallco", "wrok"):
            self.assert_fails(["record", target, "-o", path, "--", SUBJECT, "work"], "did you mean")
            self.assertFalse(path.exists())
            path.write_text("precious")
            self.assert_fails(["record", target, "-o", path, "--", SUBJECT, "work"], "did you mean")
            self.assertEqual(path.read_text(), "precious")
            self.assertEqual(probe("trace", "top", "-o", path, "--", SUBJECT, "work").returncode, 0)
            self.assertEqual(path.read_text(), "")
            path.unlink()

    def test_commands_that_cannot_run(self):
        self.assert_fails(["count", "work", "--", "no-such-command"], "not found", 127)
        self.assert_fails(["count", "work", "--", "/etc/passwd"], "Permission denied", 126)

    def test_programs_that_cannot_be_probed(self):
        image, path = SUBJECT.read_bytes(), self.folder / "program"
        for content, mode, message in (
            (image, 0o4755, "set-user-ID"),
            (image[:18] + b"\xf3\x00" + image[20:], 0o755, "another ISA"),
            (image.replace(b".note.ABI-tag\0", b".go.buildinfo\0"), 0o755, "Go program"),
            (image[:2000], 0o755, "truncated"),
            ((FIXTURES / "static").read_bytes(), 0o755, "thread-local data"),
        ):
            path.write_bytes(content)
            path.chmod(mode)
            self.assert_fails(["count", "work", "--", path], message)

    def test_a_list_of_targets_as_people_save_it(self):
        text, path = "# mine\r\n\r\n  work \t\r\ntop  # the outer one\r\n", self.folder / "targets"
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            path.write_bytes(text.encode(encoding))
            self.assertEqual(
                calls(self.report("count", "--targets", path, "--", SUBJECT, "tree")), {"work": 9, "top": 4}
            )
        path.write_text("work\n\nlibc:\n")
        self.assert_fails(["count", "--targets", path, "--", SUBJECT], "line 3")

    def test_help_and_version(self):
        self.assertIn("Examples:", probe("--help").stdout)
        self.assertIn("--show EXPR", probe("trace", "--help").stdout)
        self.assertRegex(probe("--version").stdout, r"^probe \d+\.\d+\.\d+\n$")
        self.assertEqual(run(program("sh"), "-c", f"{PROBE} --help >/dev/full").returncode, 125)
