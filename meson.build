project(
  'libprobe',
  'c',
  version: '1.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')

isa = host_machine.cpu_family()
if (
  host_machine.system() != 'linux'
  or isa not in ['x86_64', 'aarch64', 'ppc64']
  or host_machine.endian() != 'little'
  or cc.get_define('__BYTE_ORDER__') != cc.get_define('__ORDER_LITTLE_ENDIAN__')
  or cc.get_define('__SIZEOF_POINTER__') != '8'
  or (isa == 'ppc64' and cc.get_define('_CALL_ELF') != '2')
)
  error(
    'libprobe has no back end for @0@ (@1@-endian, @2@). '.format(isa, host_machine.endian(), host_machine.system())
    + 'It runs on 64-bit little-endian Linux: x86_64, aarch64, and ppc64 with the ELFv2 ABI.',
  )
endif

# Against musl only the library is built. The command, built against glibc, probes musl programs too.
on_musl = cc.get_define('__GLIBC__', prefix: '#include <features.h>') == ''
if not on_musl and not cc.has_function('_dl_find_object')
  error('libprobe needs glibc 2.35 or later, or musl.')
endif

subdir('src/arch')

add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wvla',
    '-Wundef',
    '-Wformat=2',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

public_include = include_directories('include')
internal = {
  'include_directories': [public_include, include_directories('src', 'src/arch' / isa)],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

# Code that runs before vector registers are saved must also call nothing that the compiler makes up.
integer_only_args = arch_args + arch_integer_only_args + ['-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fno-builtin']

# Detours lead into these libraries for good, and a hit must never enter the lazy binder.
resident_link_args = ['-Wl,-z,nodelete', '-Wl,-z,now', '-Wl,-Bsymbolic-functions', '-Wl,--eh-frame-hdr']
resident_link_args += arch_link_args
resident_link_args += '-Wl,--exclude-libs,libiberty.a:liblzma.a'

missing = 'libprobe needs @0@. On Debian and Ubuntu, install @1@.'

# Reads MiniDebugInfo. A private copy keeps one more library out of the probed process.
lzma = dependency('liblzma', required: false)
if not lzma.found()
  error(missing.format('liblzma', 'liblzma-dev'))
endif
lzma_archive = cc.find_library('lzma', static: true, required: false)
if lzma_archive.found() and cc.links(
  'int lzma_stream_buffer_decode(); int f() { return lzma_stream_buffer_decode(); }',
  args: ['-shared', '-fPIC'],
  dependencies: lzma_archive,
  name: 'liblzma.a in a shared library',
)
  lzma = declare_dependency(dependencies: [lzma.partial_dependency(compile_args: true, includes: true), lzma_archive])
endif

# Demangles C++ and Rust.
iberty = cc.find_library('iberty', has_headers: 'libiberty/demangle.h', required: false)
if not iberty.found()
  error(missing.format('libiberty', 'libiberty-dev'))
endif

# For the command alone. In a probed process, libunwind would take the place of libgcc's unwinder.
unwind_deps = []
foreach name : on_musl ? [] : ['libunwind-ptrace', 'libunwind-generic']
  unwind = dependency(name, required: false)
  if not unwind.found()
    error(missing.format(name, 'libunwind-dev'))
  endif
  unwind_deps += unwind
endforeach

core_args = arch_args
core_deps = arch_deps + [dependency('threads'), lzma, iberty]

# The command and the agent find each other by relative paths, so that an installed tree can be moved.
bindir = get_option('prefix') / get_option('bindir')
libdir = get_option('prefix') / get_option('libdir')
relative_path = [find_program('realpath'), '--canonicalize-missing', '--no-symlinks', '--relative-to']
bindir_from_libdir = run_command(relative_path, libdir, bindir, check: true).stdout().strip()
libdir_from_bindir = run_command(relative_path, bindir, libdir, check: true).stdout().strip()

subdir('src/base')
subdir('src/core')
if not on_musl
  subdir('src/language')
  subdir('src/source')
  subdir('src/query')
  subdir('src/compile')
  subdir('src/session')
  subdir('src/formats')
  subdir('src/heap')
  subdir('src/report')
  subdir('src/agent')
  subdir('src/cli')
  install_man('man/probe.1')
  install_data('completions/probe', install_dir: get_option('datadir') / 'bash-completion/completions')
endif

install_headers('include/probe.h')
libprobe_dep = declare_dependency(link_with: libprobe, include_directories: public_include)
meson.override_dependency('libprobe', libprobe_dep)
subdir('packaging')

if get_option('tests') and not meson.is_subproject()
  subdir('tests')
  if not on_musl
    subdir('bench')
  endif
endif
