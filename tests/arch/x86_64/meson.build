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
  'x86_64_analysis': {'sources': [files('analysis.c'), machine], 'inside': true},
  'x86_64_pairing': {'sources': files('pairing.c'), 'inside': true},
}
