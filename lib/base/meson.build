base_lib = static_library('spindrift_base', 'address.cpp', 'clock.cpp', 'close_on_fork.cpp', 'log.cpp',
  'text.cpp',
  include_directories: internal_includes, dependencies: fmt_dep)
base_dep = declare_dependency(link_with: base_lib, include_directories: internal_includes,
  dependencies: [fmt_dep, threads_dep])

toml_lib = static_library('spindrift_toml', 'toml_file.cpp',
  dependencies: [base_dep, dependency('tomlplusplus', include_type: 'system')],
  override_options: ['optimization=1'])
toml_dep = declare_dependency(link_with: toml_lib, dependencies: base_dep)
