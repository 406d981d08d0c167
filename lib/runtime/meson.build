settings_lib = static_library('spindrift_settings', 'clock.cpp', 'cpus.cpp', 'log.cpp', 'setting_table.cpp', 'settings.cpp', 'settings_variables.cpp',
  dependencies: toml_dep,
  override_options: ['optimization=1'])
settings_dep = declare_dependency(link_with: settings_lib, dependencies: [toml_dep, threads_dep])

layers_lib = static_library('spindrift_layers', 'capture.cpp', 'faults.cpp', 'loss.cpp', 'neighbour_port.cpp',
  'neighbours.cpp', 'rails.cpp', 'sharing.cpp',
  dependencies: [settings_dep, wire_dep, dependency('libpcap', include_type: 'system')])
layers_dep = declare_dependency(link_with: layers_lib, dependencies: [settings_dep, wire_dep])

runtime_lib = static_library('spindrift_runtime',
  'api.cpp', 'directory.cpp', 'endpoint.cpp', 'errands.cpp', 'names.cpp', 'node.cpp', 'plan.cpp', 'self.cpp',
  'snapshot.cpp', 'statistics.cpp', 'worker.cpp', 'worker_queues.cpp',
  cpp_args: '-DSPINDRIFT_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [layers_dep, engine_dep])
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: [layers_dep, engine_dep])
