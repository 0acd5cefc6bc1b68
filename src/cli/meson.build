prefix = get_option('prefix')

# It has the core inside, to plan and name the code of files that are not running.
probe = executable(
  'probe',
  files(
    'attach.c',
    'borrow.c',
    'exports.c',
    'follow.c',
    'frames.c',
    'help.c',
    'launch.c',
    'list.c',
    'main.c',
    'output.c',
    'process.c',
    'program.c',
    'recording.c',
    'report.c',
    'safe_point.c',
    'seccomp.c',
    'shim.c',
  ),
  arch_remote_sources,
  c_args: arch_args + [
    '-DVERSION="@0@"'.format(meson.project_version()),
    '-DBINDIR="@0@"'.format(prefix / get_option('bindir')),
    '-DLIBDIR="@0@/"'.format(prefix / get_option('libdir')),
  ],
  link_with: report,
  link_args: '-static-libgcc',
  dependencies: core_dep,
  install: true,
)
meson.override_find_program('probe', probe)
