runtime_deps = [engine_dep, port_dep, shm_dep, settings_dep]
runtime_lib = static_library('spindrift_runtime',
  'endpoint.cpp', 'names.cpp', 'node.cpp', 'plan.cpp', 'shared_routes.cpp',
  'statistics.cpp', 'worker_queues.cpp',
  dependencies: runtime_deps)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_deps)
