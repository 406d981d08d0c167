api_deps = [collective_dep, link_dep, telemetry_dep]
# Apart, because DPDK's flags choose an instruction set.
telemetry_socket_lib = static_library('spindrift_telemetry_socket', 'telemetry_socket.cpp',
  cpp_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [api_deps, dpdk_dep])
api_lib = static_library('spindrift_api', 'api.cpp', 'collectives.cpp', 'open.cpp',
  cpp_args: '-DSPINDRIFT_VERSION="@0@"'.format(meson.project_version()),
  link_with: telemetry_socket_lib,
  dependencies: api_deps)
api_dep = declare_dependency(link_with: api_lib, dependencies: api_deps)
