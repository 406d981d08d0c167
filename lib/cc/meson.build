# Each is lib/cc/programs/NAME.c.
cc_programs = [
  'surge', 'nscc', 'rccc', 'nscc+rccc', 'dcqcn', 'swift', 'csig', 'fixed',
  'drift', 'reps', 'oblivious', 'bitmap', 'mixed', 'ecmp',
]

cc_builtins = []
cc_native_objects = []
foreach name : cc_programs
  symbol = 'spindrift_cc_builtin_' + name.underscorify()
  cc_builtins += 'BUILTIN(@0@, "@1@")'.format(symbol, name)
  cc_native_objects += static_library(symbol, 'programs' / name + '.c',
    c_args: ['-DSPINDRIFT_CC_SYMBOL=' + symbol, '-fno-strict-aliasing', '-Wno-missing-field-initializers'],
    include_directories: public_includes,
    build_by_default: false,
  ).extract_all_objects(recursive: false)
endforeach
configure_file(input: 'builtins.inc.in', output: 'builtins.inc', configuration: {'BUILTINS': ' '.join(cc_builtins)})

# How a program becomes an eBPF object, here and in `spindrift cc build`. DPDK knows the instructions of v2, and -g
# gives errors their source line.
cc_bpf_flags = [
  '-target', 'bpf', '-mcpu=v2', '-std=gnu11', '-O2', '-g', '-ffreestanding', '-nostdlibinc', '-fno-strict-aliasing',
  '-fno-stack-protector', '-fno-crash-diagnostics', '-Wall', '-Werror=array-bounds', '-Werror=return-type', '-Werror=implicit-function-declaration',
]
cc_bpf_command = [find_program('clang'), cc_bpf_flags, '-I' + meson.project_source_root() / 'include',
                  '-fdebug-prefix-map=' + meson.project_build_root() + '=.',
                  '-fdebug-prefix-map=' + meson.project_source_root() + '=..',
                  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
subdir('programs')

cc_host_deps = [dependency('libbpf'), dependency('libelf'), dependency('libdpdk', include_type: 'system'), threads_dep]
cc_lib = static_library('spindrift_cc',
  'helpers.cpp', 'program.cpp', 'ebpf/load.cpp', 'ebpf/object.cpp', 'ebpf/rehearsal.cpp',
  objects: cc_native_objects,
  dependencies: [base_dep, cc_host_deps],
  # Only the programs run for each packet.
  override_options: ['optimization=1'])
contexts_lib = static_library('spindrift_cc_contexts', 'anomalies.cpp', 'congestion.cpp', 'credit_pacer.cpp',
  'link_estimate.cpp',
  dependencies: base_dep)
cc_dep = declare_dependency(link_with: [contexts_lib, cc_lib], dependencies: base_dep)
