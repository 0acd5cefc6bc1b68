arch_sources = files(
  'cpu.c',
  'decode.c',
  'detour.c',
  'emit.c',
  'handler.c',
  'hit.S',
  'operand.c',
  'plan.c',
  'registers.c',
  'relocate.c',
  'returns.S',
  'scan.c',
  'trail.c',
  'vectors.S',
)

arch_remote_sources = files('remote.c')

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-msoft-float', '-mno-altivec', '-mno-vsx']

# Clang's own assembler lacks some directives and relocations of hit.S.
arch_args = cc.get_id() == 'clang' ? ['-fno-integrated-as'] : []
