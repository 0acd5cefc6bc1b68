# A machine that lacks what the tests need can still build and install.
cmocka = dependency('cmocka', required: false)
objcopy_name = run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: false).stdout().strip()
objcopy = find_program(objcopy_name, 'objcopy', native: true, required: false)
if not (
  cmocka.found()
  and objcopy.found()
  and find_program('xz', native: true, required: false).found()
  and add_languages('cpp', native: false, required: false)
  and cc.has_header('sys/sdt.h')
  and cc.links('int main(void) { return 0; }', args: '-static', name: 'a static program')
)
  warning('The tests are not built: they need CMocka, objcopy, xz, a C++ compiler, sys/sdt.h and a static libc.')
  subdir_done()
endif

# Functions to probe are global and have no prototypes, and handlers ignore arguments.
test_args = ['-Wno-missing-prototypes', '-Wno-unused-parameter']
test_deps = [cmocka, dependency('threads'), cc.find_library('m')]
support = static_library('support', 'support/support.c', dependencies: [cmocka, libprobe_dep.partial_dependency(includes: true)])

# Each entry is a test program: its name, and what it needs besides. `inside` links the core statically, so that
# the test can call its internals.
first_glibc = '-DFIRST_GLIBC="GLIBC_@0@"'.format(isa == 'x86_64' ? '2.2.5' : '2.17')
c_tests = {
  'calls': {'sources': 'api/calls.c'},
  'flow': {'sources': 'api/flow.cc'},
  'limits': {'sources': 'api/limits.c'},
  'live': {'sources': 'api/live.c'},
  'output': {'sources': 'unit/output.c', 'inside': true},
  'parsers': {'sources': 'unit/parsers.c', 'inside': true},
  'paths': {'sources': 'api/paths.c'},
  'paths_no_pie': {'sources': 'api/paths.c', 'c_args': ['-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'targets': {'sources': 'api/targets.c', 'c_args': [first_glibc]},
  'targets_no_pie': {'sources': 'api/targets.c', 'c_args': [first_glibc, '-fno-pie'], 'link_args': ['-no-pie'], 'pie': false},
  'torture': {'sources': 'api/torture.c'},
  'traps': {'sources': 'api/traps.c'},
}
subdir('fixtures')
subdir('arch' / isa)

foreach name, needs : c_tests
  program = executable(
    'test_' + name,
    needs['sources'],
    c_args: test_args + needs.get('c_args', []),
    cpp_args: ['-Wno-unused-parameter'] + needs.get('c_args', []),
    link_args: needs.get('link_args', []),
    link_with: needs.get('inside', false) ? [support, report] : support,
    include_directories: 'support',
    dependencies: test_deps + needs.get('dependencies', []) + (needs.get('inside', false) ? core_dep : libprobe_dep),
    export_dynamic: true,
    pie: needs.get('pie', true),
  )
  test(name, program, suite: needs.get('suite', 'c'), timeout: 600)
endforeach
