# Besides the files that every back end has.
arch_sources = files('count.c', 'disassembler.c', 'inline.c')

# Statically, if there is an archive that can go into a shared library; disassembler.c says why.
capstone = dependency('capstone', version: '>= 4.0', include_type: 'system')
archive = cc.find_library('capstone', static: true, required: false)
if (
  get_option('static_capstone')
  and archive.found()
  and cc.links('int cs_open(); int f() { return cs_open(); }', args: ['-shared', '-fPIC'], dependencies: archive)
)
  headers = capstone.partial_dependency(compile_args: true, includes: true)
  capstone = declare_dependency(dependencies: [headers, archive], compile_args: '-DSTATIC_CAPSTONE')
endif
arch_deps = [capstone]

# What arch_syscall() calls from a light handler.
arch_light_sources = []

# Keeps vector and floating-point registers out of code that runs before they are saved.
arch_integer_only_args = ['-mgeneral-regs-only']

# For all of our code. The detours' indirect jumps have no landing pads, so the library must not claim that they do.
arch_args = ['-fcf-protection=none']
