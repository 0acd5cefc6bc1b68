# Statically, if there is an archive that can go into a shared library; common/disassembler_parts.h says why.
capstone = dependency('capstone', version: '>= 4.0', include_type: 'system')
# The archive must be of the headers' version, whatever other Capstone the compiler would find.
capstone_dir = capstone.get_variable(pkgconfig: 'libdir', default_value: '')
archive = cc.find_library('capstone', dirs: capstone_dir == '' ? [] : capstone_dir, static: true, required: false)
if (
  get_option('static_capstone')
  and archive.found()
  and cc.links('int cs_open(); int f() { return cs_open(); }', args: ['-shared', '-fPIC'], dependencies: archive)
)
  headers = capstone.partial_dependency(compile_args: true, includes: true)
  capstone = declare_dependency(dependencies: [headers, archive], compile_args: '-DSTATIC_CAPSTONE')
endif
arch_deps = [capstone]

subdir(isa)

foreach name : [
  'cpu.c',
  'decode.c',
  'detour.c',
  'emit.c',
  'fast.S',
  'hit.S',
  'plan.c',
  'relocate.c',
  'returns.S',
  'stack_effect.c',
  'vectors.S',
]
  arch_sources += files(isa / name)
endforeach
arch_sources += files('common/code.c', 'common/detour.c', 'common/go_host.c', 'common/stub_tables.c')

# What uses vector or floating-point registers.
arch_floating_sources = files(isa / 'registers.c', isa / 'scan.c', isa / 'system_calls.c')

# What reads code and handlers, which the agent leaves to the command.
foreach name : ['capstone_target.c', 'exits.c', 'handler_analysis.c', 'operand.c']
  arch_analysis_sources += files(isa / 'analysis' / name)
endforeach
arch_analysis_sources += files(isa / 'disassembler.c', 'common/disassembler.c', 'common/inspect.c', 'common/walk.c')

# For Go code, as ARCH_PROBES_GO says. The routines are the agent's alone.
arch_go_sources = []
if arch_probes_go
  arch_sources += files(isa / 'go/detour.c')
  arch_analysis_sources += files(isa / 'go/code.c')
  arch_go_sources = files(isa / 'go/hit.S', isa / 'go/thread.c')
endif

# For the agent alone.
arch_agent_sources = files(isa / 'start.c')

# For the command alone.
arch_remote_sources = files(isa / 'command/bootstrap.S', isa / 'command/ptrace_call.c')
arch_call_sources = files(isa / 'command/calls.c')
