# For tests that run the tool. Such a test also names it:  test(..., depends: spindrift_tool)
process_lib = static_library('test_process', 'incast.cpp', 'exporter.cpp', 'network.cpp', 'process.cpp', 'two_hosts.cpp',
  'delay_line.cpp', 'routed_hosts.cpp',
  cpp_args: ['-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
             '-DBUILD_ROOT="@0@"'.format(meson.project_build_root())],
  dependencies: output_dep,
  override_options: test_options)
process_dep = declare_dependency(link_with: process_lib, dependencies: output_dep)

allocations_dep = declare_dependency(include_directories: internal_includes,
  link_with: static_library('test_allocations', 'allocations.cpp', include_directories: internal_includes))
