project('spindrift', 'c', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-fvisibility=hidden', language: ['c', 'cpp'])
add_project_arguments('-fvisibility-inlines-hidden', '-Wno-missing-field-initializers', language: 'cpp')
# Fused multiply-adds would give Arm other results than x86-64, in the model and in congestion control.
add_project_arguments('-ffp-contract=off', language: ['c', 'cpp'])
# Newer Meson checks every index of the standard library, also on the packet path.
if get_option('optimization') == '3'
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif
on_x86 = host_machine.cpu_family() == 'x86_64'
assert(on_x86 or host_machine.cpu_family() == 'aarch64', 'Spindrift needs x86-64 or arm64')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', '-gline-tables-only', language: ['c', 'cpp'])
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: ['c', 'cpp'])
endif

# GCC takes what follows a long row of checks to be rare, and makes it small and slow. That describes the packet path.
# Its vector code for a few adjacent fields is longer than the plain.
packet_path_args = cpp.get_id() == 'gcc' ? ['--param=hot-bb-frequency-fraction=1000000000', '-fno-tree-vectorize'] : []

public_includes = include_directories('include')
internal_includes = include_directories('include', 'lib', '.')

# A parent project gets the library alone, unless it asks for more. A wheel gets the Python package alone.
for_wheel = get_option('wheel')
library_alone = meson.is_subproject() or for_wheel
with_tool = get_option('tool').disable_auto_if(library_alone).allowed()
needs_tool = 'it runs the tool; add -Dtool=enabled'

fmt_dep = dependency('fmt')
threads_dep = dependency('threads')
libfabric_dep = dependency('libfabric', required: get_option('provider').disable_auto_if(library_alone),
  include_type: 'system')
gtest_dep = dependency('gtest_main', required: get_option('tests').require(with_tool, error_message: needs_tool),
  include_type: 'system')
benchmark_dep = dependency('benchmark', required: get_option('benchmarks').require(with_tool, error_message: needs_tool),
  include_type: 'system')

# Without a name, this is the Python that pip builds for, or else the one that runs Meson.
wants_python = for_wheel ? true : get_option('python').disable_auto_if(library_alone or meson.is_cross_build())
python = import('python').find_installation(get_option('python_program'), required: wants_python)
with_python = python.found()
if with_python
  python_dep = python.dependency(required: wants_python, include_type: 'system')
  # The system's pybind11 may be too old for this Python, so its own comes first.
  own_pybind11 = run_command(python, '-c', 'import pybind11; print(pybind11.get_include())', check: false).stdout().strip()
  if own_pybind11 in ['', '/usr/include']
    pybind11_dep = dependency('pybind11', version: '>= 2.10', required: wants_python, include_type: 'system')
  else
    pybind11_dep = declare_dependency(compile_args: '-isystem' + own_pybind11)
  endif
  with_python = python_dep.found() and pybind11_dep.found()
endif

# .ci/layers.py says which folder may include which.
subdir('lib/base')
subdir('lib/wire')
subdir('lib/cc')
subdir('lib/pds')
subdir('lib/ses')
subdir('lib/tss')
subdir('lib/engine')
subdir('lib/port')
subdir('lib/shm')
subdir('lib/settings')
subdir('lib/runtime')
subdir('lib/telemetry')
subdir('lib/collective')
if with_tool
  subdir('lib/fabric')
endif
subdir('drivers')
subdir('lib/api')
# The library. It is never unloaded, because EAL's threads last as long as the process.
version_script = meson.project_source_root() / 'lib/api/spindrift.map'
spindrift_shared = shared_library('spindrift',
  link_whole: api_lib,
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,nodelete'],
  link_depends: version_script,
  version: meson.project_version(),
  build_by_default: not for_wheel,
  install: not for_wheel)
spindrift_static = static_library('spindrift', link_with: api_lib, install: not for_wheel)
spindrift_dep = declare_dependency(link_with: spindrift_shared, include_directories: public_includes)
# Newer Meson forgets what an installed static library needs, so api_lib is named to bring that in.
spindrift_static_dep = declare_dependency(link_with: [spindrift_static, api_lib], include_directories: public_includes)
# The first to be named also answers a parent that asks for neither kind.
foreach static : get_option('default_library') == 'static' ? [true, false] : [false, true]
  meson.override_dependency('spindrift', static ? spindrift_static_dep : spindrift_dep, static: static)
endforeach

library_dir = get_option('prefix') / get_option('libdir')
library_rpath = get_option('prefix') == '/usr' ? '' : library_dir
if with_python
  subdir('bindings/python')
endif
if for_wheel
  subdir_done()
endif

install_subdir('include/spindrift', install_dir: get_option('includedir'))
# Plain flags, since requiring libdpdk would pass its -march and -include on to every user.
import('pkgconfig').generate(name: 'spindrift',
  description: 'Reliable remote write, read and atomics over Ultra Ethernet Transport',
  libraries: ['-L${libdir}', '-lspindrift'],
  libraries_private: ['-lrte_net_ring', '-lrte_ethdev', '-lrte_pci', '-lrte_bpf', '-lrte_mbuf', '-lrte_mempool', '-lrte_ring',
                      '-lrte_timer', '-lrte_eal', '-lrte_telemetry',
                      dpdk_dep.version().version_compare('>= 23.11') ? '-lrte_log' : [],
                      '-lxdp', '-lbpf', '-lelf', '-lisal', cipher_flag, '-lpcap', '-ltomlplusplus', '-lfmt', '-lstdc++', '-lm',
                      '-pthread'])

# Meson builds a file only beside its source, so build/cc and build/libspindrift-fi.so are links.
cc_objects_link = custom_target(output: 'cc', command: ['ln', '-sfn', 'lib/cc/programs', '@OUTPUT@'],
  depends: cc_objects, build_by_default: true)
installed_targets = [spindrift_shared, spindrift_static, cc_objects_link, get_variable('python_package', [])]

if libfabric_dep.found()
  provider_dir = library_dir / 'libfabric'
  provider_rpath = get_option('prefix') == '/usr' ? '' : '$ORIGIN/..:' + library_dir
  subdir('bindings/libfabric')
  provider_link = custom_target(output: 'libspindrift-fi.so', depends: provider, build_by_default: true,
    command: ['ln', '-sfn', 'bindings/libfabric/libspindrift-fi.so', '@OUTPUT@'])
  installed_targets += provider_link

  # libfabric searches only its own folder, so an install for the whole machine leaves a link there.
  searched_dir = libfabric_dep.get_variable('libdir') / 'libfabric'
  if get_option('prefix') == '/usr/local' and searched_dir != provider_dir
    install_symlink('libspindrift-fi.so', pointing_to: provider_dir / 'libspindrift-fi.so', install_dir: searched_dir)
  endif
endif

with_nccl = get_option('nccl').disable_auto_if(library_alone).allowed()
if with_nccl
  subdir('bindings/nccl')
  installed_targets += nccl_plugin
endif

if with_tool
  subdir('apps')
  spindrift_tool = executable('spindrift', tool_sources,
    cpp_args: '-DSPINDRIFT_TOOL_VERSION="@0@"'.format(meson.project_version()),
    dependencies: tool_deps,
    install: true)
  subdir('apps/examples')
  subdir('apps/manual')
  installed_targets += [spindrift_tool, manual_files]

  # Laid out as in the source tree, so that the links between pages hold.
  doc_dir = get_option('datadir') / 'doc/spindrift'
  install_data('README.md', 'CHANGELOG.md', install_dir: doc_dir)
  install_subdir('docs', install_dir: doc_dir)
  install_subdir('config', install_dir: doc_dir)
  install_subdir('apps/examples', install_dir: doc_dir / 'apps', exclude_files: 'meson.build')

  # Everything but the tests and the benchmarks.
  alias_target('product', installed_targets, examples)
endif

if gtest_dep.found()
  subdir('tests')
endif
if benchmark_dep.found()
  subdir('benchmarks')
endif
