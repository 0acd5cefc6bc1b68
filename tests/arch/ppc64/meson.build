machine = files('machine.c', 'machine.S')

c_tests += {
  'ppc64_state': {'sources': machine + files('state.c')},
  # So much thread-local data puts the library's own out of one instruction's reach.
  'ppc64_state_far_thread': {'sources': machine + files('state.c'), 'c_args': ['-DTHREAD_LOCAL_BYTES=100000']},
  'ppc64_relocation': {'sources': machine + files('relocation.c'), 'inside': true},
  'ppc64_sequences': {'sources': machine + files('sequences.c')},
  'ppc64_linkage': {'sources': files('linkage.cc')},
  'ppc64_disassembler': {'sources': files('disassembler.c', '../readings.c'), 'inside': true},
  'ppc64_analysis': {'sources': files('analysis.c') + arch_remote_sources, 'inside': true},
}
