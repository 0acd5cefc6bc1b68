# What runs at a hit while the program's vector registers are still unsaved.
integer_only = static_library(
  'hit',
  files('calls.c', 'hit.c', 'returns.c', 'thread.c'),
  c_args: integer_only_args,
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
  kwargs: internal,
)

core = static_library(
  'core',
  files(
    'api.c',
    'attach.c',
    'backtrace.c',
    'build.c',
    'callers.c',
    'context.c',
    'debug_file.c',
    'demangle.c',
    'dynamic.c',
    'eh_frame.c',
    'elf_file.c',
    'error.c',
    'functions.c',
    'group.c',
    'handlers.c',
    'module.c',
    'module_file.c',
    'operation.c',
    'patch.c',
    'query.c',
    'references.c',
    'resolve.c',
    'retire.c',
    'return_pool.c',
    'room.c',
    'runtimes.c',
    'signals.c',
    'site.c',
    'space.c',
    'suggest.c',
    'symbols.c',
    'text.c',
    'trap.c',
    'upkeep.c',
    'usdt.c',
  ),
  arch_sources,
  c_args: core_args,
  dependencies: core_deps,
  override_options: ['b_lto=false'],
  kwargs: internal,
)

# For the command and for tests of the insides.
core_dep = declare_dependency(
  link_with: [core, integer_only, base],
  dependencies: core_deps,
  include_directories: internal['include_directories'],
)

version_script = meson.current_source_dir() / 'libprobe.map'
libprobe = shared_library(
  'probe',
  link_whole: [core, integer_only],
  link_with: base,
  dependencies: core_deps,
  link_args: resident_link_args + ['-static-libgcc', '-Wl,--version-script=' + version_script],
  link_depends: version_script,
  version: '1.0.0',
  install: true,
)
