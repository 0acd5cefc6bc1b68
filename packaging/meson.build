# What pkg-config and CMake read. Both files find the rest from their own place, so an installed tree can be moved.
libdir_parts = (get_option('prefix') / get_option('libdir')).strip('/').split('/')

package = {'VERSION': meson.project_version(), 'MAJOR': meson.project_version().split('.')[0]}
foreach key, folder : {'LIBDIR_TO_PREFIX': '', 'LIBDIR_TO_INCLUDEDIR': get_option('includedir')}
  parts = (get_option('prefix') / folder).strip('/').split('/')
  shared = 0
  foreach part : libdir_parts
    if shared == parts.length() or part != parts[shared]
      break
    endif
    shared += 1
  endforeach

  steps = []
  foreach unused : range(shared, libdir_parts.length())
    steps += '..'
  endforeach
  foreach index : range(shared, parts.length())
    steps += parts[index]
  endforeach
  package += {key: '/'.join(steps)}
endforeach

foreach name, folder : {
  'libprobe.pc': 'pkgconfig',
  'libprobe-config.cmake': 'cmake/libprobe',
  'libprobe-config-version.cmake': 'cmake/libprobe',
}
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package,
    install_dir: get_option('libdir') / folder,
  )
endforeach
