subdir(isa)
if isa != 'x86_64'
  c_tests += {'interrupted': {'sources': files('interrupted.c')}}
endif

# The back end as the agent has it. The test is its core.
agent_back_end = static_library(
  'agent_back_end',
  [arch_sources, arch_floating_sources],
  c_args: core_args + ['-DAGENT'],
  dependencies: arch_deps,
  override_options: ['b_lto=false'],
  kwargs: internal,
)
integer_handler = static_library(
  'integer_handler',
  'integer_handler.c',
  c_args: integer_only_args,
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
  kwargs: internal,
)
c_tests += {
  'arch_agent': {
    'sources': files('agent.c', 'agent_calls.S', '../../src/base/sparse_memory.c'),
    'dependencies': [
      declare_dependency(
        link_with: [integer_handler, agent_back_end, base],
        include_directories: internal['include_directories'],
      ),
    ],
  },
}
