fabric_lib = static_library('spindrift_fabric',
  'dimensions.cpp', 'hosts.cpp', 'network.cpp', 'options.cpp', 'scenario.cpp', 'simulate.cpp',
  'simulate_collective.cpp', 'switch.cpp', 'traffic.cpp',
  dependencies: [collective_dep, engine_dep, port_dep, toml_dep],
  override_options: ['optimization=2'])
fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: [collective_dep, engine_dep, port_dep, toml_dep])
