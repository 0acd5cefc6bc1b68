project(
  'libprobe',
  'c',
  version: '1.0.0',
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
if not cc.has_function('_dl_find_object')
  error('libprobe needs glibc 2.35 or later.')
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
resident_link_args = ['-Wl,-z,nodelete', '-Wl,-z,now', '-Wl,-Bsymbolic-functions', '-Wl,--exclude-libs,libiberty.a']

core_args = arch_args
core_deps = arch_deps + [dependency('libelf'), dependency('threads')]

# Reads MiniDebugInfo.
lzma = dependency('liblzma', required: get_option('minidebuginfo'))
if lzma.found()
  core_deps += lzma
  core_args += '-DHAVE_LZMA'
endif

# Demangles C++ and Rust.
iberty = cc.find_library('iberty', has_headers: 'libiberty/demangle.h', required: get_option('libiberty'))
if iberty.found()
  core_deps += iberty
  core_args += '-DHAVE_LIBIBERTY'
endif

subdir('src/base')
subdir('src/core')
subdir('src/report')
subdir('src/preload')
subdir('src/cli')

install_headers('include/probe.h')
install_man('man/probe.1')
install_data('completions/probe', install_dir: get_option('datadir') / 'bash-completion/completions')
libprobe_dep = declare_dependency(link_with: libprobe, include_directories: public_include)
meson.override_dependency('libprobe', libprobe_dep)
import('pkgconfig').generate(
  name: 'libprobe',
  filebase: 'libprobe',
  description: 'Probes on the functions and instructions of the running process',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lprobe'],
)

if get_option('tests') and not meson.is_subproject()
  subdir('tests')
  subdir('bench')
endif
