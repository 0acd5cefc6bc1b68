# Besides the files that every back end has.
arch_sources = files('jump.c', 'scalable.c')
arch_analysis_sources = files('keeper/entries.S', 'keeper/register_use.c')

# Keeps vector and floating-point registers, and x18, out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only', '-ffixed-x18', '-DKEEP_VECTORS']

# For all of our code. Landing pads are claimed only if all the files of a module have them.
arch_args = ['-mbranch-protection=bti']
arch_link_args = []

# As ARCH_KEEPS.
arch_keeps = true

# As ARCH_PROBES_GO, and what all of the agent is built with to run within Go code.
arch_probes_go = true
arch_go_args = ['-ffixed-x28']
