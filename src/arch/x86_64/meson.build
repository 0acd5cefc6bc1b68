# Besides the files that every back end has.
arch_sources = files('count.c', 'inline.c')

# What arch_syscall() calls from a light handler.
arch_light_sources = []

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only']

# For all of our code. The detours' indirect jumps have no landing pads, so the library must not claim that they do.
arch_args = ['-fcf-protection=none']
