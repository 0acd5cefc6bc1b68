machine = files('machine.c', 'machine.S')
wreckers = files('wreckers.S')

# A copy of the system call that light handlers make, as the agent has one.
careful_sources = files('../../../src/arch/aarch64/scalable.c', '../../../src/arch/aarch64/vectors.S')
careful_syscall = static_library('careful', careful_sources, kwargs: internal)

# Debian's start files have no landing pads, and one such object would leave the whole library unguarded.
guarded = shared_library(
  'guarded',
  'guarded.c',
  c_args: test_args + ['-mbranch-protection=standard', '-fexceptions'],
  link_args: '-nostartfiles',
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
)

c_tests += {
  'aarch64_state': {
    'sources': [files('state.c'), machine, wreckers],
    'dependencies': [declare_dependency(link_with: careful_syscall)],
  },
  'aarch64_relocation': {'sources': [files('relocation.c'), machine]},
  'aarch64_property': {'sources': [files('property.c'), machine], 'inside': true},
  'aarch64_disassembler': {'sources': files('disassembler.c', '../readings.c'), 'inside': true},
  'aarch64_analysis': {'sources': [files('analysis.c'), wreckers, arch_remote_sources], 'inside': true},
  'aarch64_fast': {'sources': files('fast.c')},
  # glibc's unwind table for lazy binding is wrong here, so a profiler's sample inside it can crash with no probe attached.
  'aarch64_sites': {'sources': files('sites.c'), 'link_args': ['-Wl,-z,now']},
  'aarch64_protection': {
    'sources': files('protection.cc'),
    'c_args': ['-mbranch-protection=standard'],
    'link_args': ['-Wl,-z,lazy'],
    'dependencies': [declare_dependency(link_with: guarded)],
  },
}
