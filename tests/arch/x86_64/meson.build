machine = files('machine.c', 'machine.S')
no_pie = {'c_args': ['-fno-pie'], 'link_args': ['-no-pie'], 'pie': false}

c_tests += {
  'x86_64_state': {'sources': [files('state.c'), machine]},
  'x86_64_shapes': {'sources': files('shapes.c')},
  'x86_64_shapes_no_pie': {'sources': files('shapes.c')} + no_pie,
  'x86_64_reading': {'sources': files('reading.c')},
  'x86_64_signals': {'sources': files('signals.c')},
  'x86_64_unwinding': {'sources': files('unwinding.c'), 'c_args': ['-fexceptions']},
  'x86_64_inlining': {'sources': files('inlining.c')},
  'x86_64_sequences': {'sources': [files('sequences.c'), machine]},
  'x86_64_libc': {'sources': files('libc.c'), 'inside': true},
  'x86_64_disassembler': {'sources': files('disassembler.c', '../readings.c'), 'inside': true},
  'x86_64_analysis': {'sources': [files('analysis.c'), machine], 'inside': true},
  'x86_64_shadow_stack': {
    'sources': files('shadow_stack.cc', 'cet_model.c', '../../support/support.c'),
    'c_args': arch_args,
    'link_args': ['-Wl,--wrap=arch_has_shadow_stack', '-Wl,-z,now'],
    'inside': true,
  },
}
c_tests += {
  'x86_64_breakpoints': {'sources': files('breakpoints.c'), 'c_args': ['-g']},
  'x86_64_breakpoints_no_lines': {'sources': files('breakpoints.c'), 'c_args': ['-DNO_LINES'], 'link_args': ['-Wl,-S']},
  'x86_64_breakpoints_clang': {'sources': files('breakpoints.c'), 'c_args': ['-g', '-DPOSES_AS_CLANG']},
  'x86_64_breakpoints_no_pie': {'sources': files('breakpoints.c')} + no_pie + {'c_args': ['-fno-pie', '-g']},
  'x86_64_breakpoints_clang_no_pie': {'sources': files('breakpoints.c')} + no_pie + {
    'c_args': ['-fno-pie', '-g', '-DPOSES_AS_CLANG'],
  },
}
