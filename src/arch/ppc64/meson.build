# Besides the files that every back end has.
arch_sources = files('trail.c')

# What arch_syscall() calls from a light handler.
arch_light_sources = []

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-msoft-float', '-mno-altivec', '-mno-vsx']

# Clang's own assembler lacks some directives and relocations of hit.S.
arch_args = cc.get_id() == 'clang' ? ['-fno-integrated-as'] : []
