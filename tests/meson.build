# A machine that lacks what the tests need can still build and install.
cmocka = dependency('cmocka', required: false)
objcopy_name = run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: false).stdout().strip()
objcopy = find_program(objcopy_name, 'objcopy', native: true, required: false)
if not (
  cmocka.found()
  and objcopy.found()
  and find_program('xz', native: true, required: false).found()
  and (on_musl or add_languages('cpp', native: false, required: false))
  and cc.has_header('sys/sdt.h')
  and cc.links('int main(void) { return 0; }', args: '-static', name: 'a static program')
)
  warning('The tests are not built: they need CMocka, objcopy, xz, a C++ compiler, sys/sdt.h and a static libc.')
  subdir_done()
endif

# The tests probe their own code, and count on its tail calls, inlined accessors and local symbols. So they are compiled
# alike whatever flags the library and the command get.
subject_args = ['-O2', '-fno-lto']

# Functions to probe are global and have no prototypes, and handlers ignore arguments.
test_args = subject_args + ['-Wno-missing-prototypes', '-Wno-unused-parameter']
test_deps = [cmocka, dependency('threads'), cc.find_library('m')]
support = static_library(
  'support',
  'support/support.c',
  c_args: subject_args,
  dependencies: [cmocka, libprobe_dep.partial_dependency(includes: true)],
)

# Each entry is a test program: its name, and what it needs besides. `inside` links the core statically, so that
# the test can call its internals, and `of_command` the command's libraries too.
first_glibc = '-DFIRST_GLIBC="GLIBC_@0@"'.format(isa == 'x86_64' ? '2.2.5' : '2.17')
c_tests = {
  'calls': {'sources': 'api/calls.c'},
  'flow': {'sources': 'api/flow.cc'},
  'functions': {'sources': 'unit/functions.c', 'inside': true},
  'harness': {'sources': 'unit/harness.c', 'c_args': get_option('b_sanitize').contains('address') ? ['-DSANITIZED'] : []},
  'large_data': {'sources': 'api/large_data.c'},
  'limits': {'sources': 'api/limits.c'},
  'live': {'sources': 'api/live.c'},
  'names': {'sources': 'api/names.c', 'c_args': ['-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'output': {'sources': 'unit/output.c', 'inside': true, 'of_command': true},
  'parsers': {'sources': 'unit/parsers.c', 'inside': true, 'of_command': true},
  'paths': {'sources': 'api/paths.c'},
  'paths_no_pie': {'sources': 'api/paths.c', 'c_args': ['-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'refusals': {'sources': 'api/refusals.c', 'c_args': ['-O0', '-U_FORTIFY_SOURCE']},
  'source_places': {'sources': 'unit/source_places.c', 'c_args': ['-O0', '-g'], 'inside': true, 'of_command': true, 'dependencies': on_musl ? [] : [source_dep]},
  'safety': {'sources': 'api/safety.c'},
  'safety_no_pie': {'sources': 'api/safety.c', 'c_args': ['-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'stacks': {'sources': 'api/stacks.c'},
  'stand_ins': {'sources': 'api/stand_ins.c'},
  'targets': {'sources': 'api/targets.c', 'c_args': [first_glibc]},
  'targets_no_pie': {'sources': 'api/targets.c', 'c_args': [first_glibc, '-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'tools': {'sources': 'api/tools.c', 'c_args': ['-DVERSION="@0@"'.format(meson.project_version())]},
  'torture': {'sources': 'api/torture.c'},
  'traps': {'sources': 'api/traps.c'},
  'tuned_callers': {'sources': 'api/tuned_callers.c'},
  'unseen': {'sources': 'api/unseen.c'},
  'walker': {'sources': 'api/walker.c'},
}

# What the C tests load or run.
test_libraries = []
subdir('fixtures')
alias_target('test-libraries', test_libraries)

# All that the library's tests need, which leaves out the command and the agent.
library_tests = test_libraries
if not on_musl
  subdir('arch')
endif
c_tests += {'tail_imports': {'sources': 'api/tail_imports.c', 'dependencies': [declare_dependency(link_with: caller_reader)]}}
# ppc64 has tail calls between modules only on POWER10, where binutils 2.40 links -fno-plt's local ones wrongly.
if isa != 'ppc64'
  c_tests += {'tail_imports_no_plt': c_tests['tail_imports'] + {'c_args': ['-fno-plt']}}
endif
if isa == 'x86_64' and not on_musl
  c_tests += {'late_libraries': c_tests['names'] + {'sources': 'api/late_libraries.c'}}
endif
c_tests += {'exits': {'sources': 'api/exits.cc', 'dependencies': [declare_dependency(link_with: [caller_reader, no_tables])]}}

# A program that poses as a JVM has all its returns seen at exits.
c_tests += {'flow_at_exits': {'sources': 'api/flow.cc', 'link_args': ['-Wl,--defsym=JNI_CreateJavaVM=main']}}

foreach name, needs : c_tests
  # Debian has neither a C++ library nor libunwind for musl.
  if on_musl and (name == 'stacks' or not needs['sources'].startswith('api/') or needs['sources'].endswith('.cc'))
    continue
  endif
  program = executable(
    'test_' + name,
    needs['sources'],
    c_args: test_args + needs.get('c_args', []),
    cpp_args: subject_args + ['-std=gnu++17', '-Wno-unused-parameter'] + needs.get('c_args', []),
    link_args: needs.get('link_args', []),
    link_with: needs.get('of_command', false) ? [support, tool_libraries] : support,
    include_directories: ['support', '../src/arch' / isa],
    dependencies: test_deps + needs.get('dependencies', []) + (needs.get('inside', false) ? core_dep : libprobe_dep),
    export_dynamic: true,
    pie: needs.get('pie', true),
  )
  test(name, program, suite: needs.get('suite', 'c'), timeout: 600)
  library_tests += needs.get('of_command', false) ? [] : [program]
endforeach
alias_target('library-tests', library_tests)
