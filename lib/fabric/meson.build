fabric_lib = static_library('spindrift_fabric',
  'dimensions.cpp', 'engines.cpp', 'flows.cpp', 'hosts.cpp', 'ideal.cpp', 'landings.cpp', 'network.cpp', 'options.cpp',
  'payloads.cpp', 'ranks.cpp', 'scenario.cpp', 'simulate.cpp', 'switch.cpp', 'topology.cpp', 'traffic.cpp',
  'triggers.cpp',
  dependencies: [collective_dep, engine_dep, port_dep, toml_dep],
  override_options: ['optimization=2'])
fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: [collective_dep, engine_dep, port_dep, toml_dep])
