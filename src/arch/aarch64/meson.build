# Besides the files that every back end has.
arch_sources = files('jump.c', 'scalable.c')

# What arch_syscall() calls from a light handler.
arch_light_sources = files('scalable.c', 'vectors.S')

# Keeps vector and floating-point registers, and x18, out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only', '-ffixed-x18', '-DKEEP_VECTORS']

# For all of our code. The detours' indirect jumps have no landing pads, so the library must not claim that they do.
arch_args = ['-mbranch-protection=none']
