arch_deps = []
subdir(isa)

foreach name : [
  'cpu.c',
  'decode.c',
  'detour.c',
  'emit.c',
  'fast.S',
  'handler.c',
  'hit.S',
  'operand.c',
  'plan.c',
  'registers.c',
  'relocate.c',
  'returns.S',
  'scan.c',
  'vectors.S',
]
  arch_sources += files(isa / name)
endforeach
arch_sources += files('common/detour.c', 'common/walk.c')

# For the command alone.
arch_remote_sources = files(isa / 'remote.c')
