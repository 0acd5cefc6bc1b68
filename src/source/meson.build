libdw = dependency('libdw', required: false)
if not libdw.found()
  error(missing.format('libdw', 'libdw-dev'))
endif

prototype_table = custom_target(
  input: 'libc_headers.h',
  output: 'prototype_table.c',
  command: [find_program('derive_prototypes.py', native: true), '@OUTPUT@', '@INPUT@', cc.cmd_array()],
)

source = static_library(
  'source',
  files(
    'call_layout.c',
    'debug_info.c',
    'entry_places.c',
    'libc_scope.c',
    'prototype.c',
    'rust_calls.c',
    'source_frames.c',
    'source_scope.c',
    'unused_results.c',
    'copies/code_flow.c',
    'copies/function_copies.c',
    'copies/line_copies.c',
    'copies/unit.c',
    'copies/unit_search.c',
    'files/confine_libdw.c',
    'files/debuginfod.c',
    'files/file_pages.c',
    'files/sections.c',
    'files/split_units.c',
    'files/zstd.c',
    'go/calls.c',
    'go/copies.c',
    'go/frames.c',
    'go/names.c',
    'go/scope.c',
    'go/vanishing.c',
    'values/classes.c',
    'values/containers.c',
    'values/declarations.c',
    'values/definitions.c',
    'values/dies.c',
    'values/expressions.c',
    'values/globals.c',
    'values/go_kinds.c',
    'values/locations.c',
    'values/position.c',
    'values/registers.c',
    'values/skim.c',
    'values/types.c',
    'values/unit_index.c',
    'values/variants.c',
  ),
  arch_call_sources,
  prototype_table,
  c_args: arch_args,
  dependencies: [libdw, capstone.partial_dependency(compile_args: true, includes: true)],
  kwargs: internal,
)
source_dep = declare_dependency(link_with: [source, language], dependencies: [libdw, dependency('libelf')])
