# Built like the library's hit path, so that the library finds these handlers light.
light_collectors = static_library(
  'light',
  files('fast.c', 'lanes.c'),
  arch_light_sources,
  c_args: integer_only_args + ['-fno-jump-tables'],
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
  kwargs: internal,
)

shim_map = meson.current_source_dir() / 'shim.map'
shim = shared_library(
  'probe-preload',
  files(
    'calls.c',
    'capture.c',
    'carry.c',
    'collector.c',
    'exec.c',
    'inject.c',
    'output.c',
    'remote.c',
    'stacks.c',
    'standalone.c',
    'start.c',
  ),
  c_args: arch_args,
  include_directories: internal['include_directories'],
  gnu_symbol_visibility: 'hidden',
  dependencies: dependency('threads'),
  link_with: [light_collectors, report, base, libprobe],
  link_args: resident_link_args + ['-static-libgcc', '-Wl,--version-script=' + shim_map],
  link_depends: shim_map,
  install: true,
  install_rpath: '$ORIGIN',
)
