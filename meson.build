project('spindrift', 'c', 'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-fvisibility=hidden', language: ['c', 'cpp'])
add_project_arguments('-fvisibility-inlines-hidden', '-Wno-missing-field-initializers', language: 'cpp')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', '-gline-tables-only', language: ['c', 'cpp'])
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: ['c', 'cpp'])
endif

public_includes = include_directories('include')
internal_includes = include_directories('include', 'lib', '.')

fmt_dep = dependency('fmt')
threads_dep = dependency('threads')
gtest_dep = dependency('gtest_main', required: get_option('tests'), include_type: 'system')
benchmark_dep = dependency('benchmark', required: get_option('benchmarks'), include_type: 'system')

# Each folder depends only on those above it.
subdir('lib/base')
subdir('lib/wire')
subdir('lib/cc')
# Meson builds a file only beside its source, so build/cc is a link.
cc_objects_link = custom_target(output: 'cc', command: ['ln', '-sfn', 'lib/cc/programs', '@OUTPUT@'],
  depends: cc_objects, build_by_default: true)

subdir('lib/pds')
subdir('lib/ses')
subdir('lib/tss')
subdir('lib/local')
subdir('lib/engine')
subdir('lib/runtime')
subdir('lib/collective')
subdir('lib/fabric')
subdir('drivers')

# The library. It is never unloaded, because EAL's threads last as long as the process.
version_script = meson.project_source_root() / 'lib/runtime/spindrift.map'
spindrift_shared = shared_library('spindrift',
  link_whole: [node_lib, runtime_lib] + collective_libs,
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,nodelete'],
  link_depends: version_script,
  version: meson.project_version(),
  install: true)
spindrift_static = static_library('spindrift', link_with: [node_lib] + collective_libs, install: true)
spindrift_dep = declare_dependency(link_with: spindrift_shared, include_directories: public_includes)
spindrift_static_dep = declare_dependency(link_with: spindrift_static, include_directories: public_includes)
meson.override_dependency('spindrift', spindrift_dep)
install_subdir('include/spindrift', install_dir: get_option('includedir'))
# Plain flags, since requiring libdpdk would pass its -march and -include on to every user.
import('pkgconfig').generate(name: 'spindrift',
  description: 'Reliable remote write, read and atomics over Ultra Ethernet Transport',
  libraries: ['-L${libdir}', '-lspindrift'],
  libraries_private: ['-lrte_net_ring', '-lrte_ethdev', '-lrte_pci', '-lrte_bpf', '-lrte_mbuf', '-lrte_mempool', '-lrte_ring',
                      '-lrte_eal', '-lrte_telemetry',
                      '-lxdp', '-lbpf', '-lelf', '-lisal', '-lIPSec_MB', '-lpcap', '-ltomlplusplus', '-lfmt', '-lstdc++', '-lm',
                      '-pthread'])

subdir('drivers/libfabric')

subdir('apps')
subdir('apps/examples')
spindrift_tool = executable('spindrift', tool_sources,
  cpp_args: '-DSPINDRIFT_TOOL_VERSION="@0@"'.format(meson.project_version()),
  dependencies: tool_deps,
  install: true)

if gtest_dep.found()
  subdir('tests')
endif
if benchmark_dep.found()
  subdir('benchmarks')
endif
