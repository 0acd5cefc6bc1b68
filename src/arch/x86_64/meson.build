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
  'vectors.S',
)

arch_remote_sources = files('remote.c')

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only']

# For all of our code. The detours' indirect jumps have no landing pads, so the library must not claim that they do.
arch_args = ['-fcf-protection=none']
