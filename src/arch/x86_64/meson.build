# Besides the files that every back end has.
arch_sources = files('count.c', 'jump_forms.c', 'prologue.c')
arch_analysis_sources = files('inline.c', 'keeper/entries.S', 'keeper/register_use.c')

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only']

# For all of our code.
arch_args = ['-fcf-protection=full']

# Compiled C is fit for a shadow stack whether or not its file says so. Landing pads are claimed only if all have them.
arch_link_args = ['-Wl,-z,shstk']

# As ARCH_KEEPS.
arch_keeps = true

# As ARCH_PROBES_GO, and what all of the agent is built with to run within Go code.
arch_probes_go = true
arch_go_args = []
