configure_file(input: 'toolchain.inc.in', output: 'toolchain.inc', configuration: {
  'HEADER': import('fs').read(meson.project_source_root() / 'include/spindrift/cc.h'),
  'FLAGS': ' '.join(cc_bpf_flags),
})

tool_sources += files('build.cpp', 'check.cpp', 'describe.cpp', 'list.cpp')
tool_deps += [cc_dep, fabric_dep]
