bench_args = ['-Wno-missing-prototypes']
bench_deps = [libprobe_dep, dependency('threads'), cc.find_library('m')]
rows = static_library('rows', 'rows.c', c_args: bench_args, dependencies: libprobe_dep.partial_dependency(includes: true))

foreach name : ['attaching', 'getppid']
  executable(name, name + '.c', c_args: bench_args, link_with: rows, dependencies: bench_deps, pie: true)
endforeach
foreach name : ['loop', 'ticker']
  executable(name, name + '.c')
endforeach
shared_module('redis', 'redis.c', name_prefix: '', link_with: rows, dependencies: bench_deps)
shared_module('memrchr', 'memrchr.c', name_prefix: '')
executable('loop-probed', 'loop.c', c_args: '-DLIBPROBE', dependencies: libprobe_dep)

if isa == 'x86_64'
  executable('hits', 'x86_64/hits.c', 'x86_64/shapes.S', link_with: rows, dependencies: bench_deps, pie: true)
  # clang takes a minute to give it debug information.
  shared_module('crowd', 'x86_64/crowd.S', name_prefix: '', c_args: '-g0')
endif
