# Besides the files that every back end has.
arch_sources = files('trail.c')
arch_analysis_sources = []

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-msoft-float', '-mno-altivec', '-mno-vsx']

# Clang's own assembler lacks some directives and relocations of hit.S.
arch_args = cc.get_id() == 'clang' ? ['-fno-integrated-as'] : []
arch_link_args = []

# As ARCH_KEEPS.
arch_keeps = false

# As ARCH_PROBES_GO, and what all of the agent is built with to run within Go code.
arch_probes_go = false
arch_go_args = []
