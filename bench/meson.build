# The benchmarks probe their own functions by name, and link-time optimisation would rename those.
bench_args = ['-Wno-missing-prototypes', '-fno-lto']
bench_deps = [libprobe_dep, dependency('threads'), cc.find_library('m')]
rows = static_library('rows', 'rows.c', c_args: bench_args, dependencies: libprobe_dep.partial_dependency(includes: true))

foreach name : ['attaching', 'getppid']
  executable(name, name + '.c', c_args: bench_args, link_with: rows, dependencies: bench_deps, pie: true)
endforeach
foreach name : ['asked', 'loop', 'ticker', 'usage']
  executable(name, name + '.c', c_args: bench_args)
endforeach
foreach name : ['grow', 'side_by_side', 'throng']
  executable(name, name + '.c', c_args: bench_args, dependencies: dependency('threads'))
endforeach
shared_module('redis', 'redis.c', name_prefix: '', link_with: rows, dependencies: bench_deps)
shared_module('memrchr', 'memrchr.c', name_prefix: '')
# bpftrace needs frame pointers.
deep_args = bench_args + '-fno-omit-frame-pointer'
executable('deep', 'deep.c', c_args: deep_args)
executable('deep-allocating', 'deep.c', c_args: deep_args + '-DALLOCATES')
shared_module('deep', 'deep.c', name_prefix: '', c_args: deep_args)
executable('loop-clocked', 'loop.c', c_args: bench_args + '-DCLOCKED', include_directories: internal['include_directories'])
executable('loop-probed', 'loop.c', c_args: bench_args + '-DLIBPROBE', dependencies: libprobe_dep)

if isa == 'x86_64'
  executable('hits', 'x86_64/hits.c', 'x86_64/shapes.S', c_args: bench_args, link_with: rows, dependencies: bench_deps, pie: true)
  # clang takes a minute to give it debug information.
  shared_module('crowd', 'x86_64/crowd.S', name_prefix: '', c_args: '-g0')
endif
