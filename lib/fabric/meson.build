fabric_lib = static_library('spindrift_fabric',
  'csig_port.cpp', 'dimensions.cpp', 'egress.cpp', 'flow_hosts.cpp', 'frame_editor.cpp', 'hosts.cpp',
  'network.cpp', 'options.cpp', 'payloads.cpp', 'rank_hosts.cpp', 'scenario.cpp', 'simulate.cpp',
  'simulate_collective.cpp', 'switch.cpp', 'traffic.cpp',
  dependencies: [collective_dep, engine_dep, port_dep, toml_dep],
  override_options: ['optimization=2'])
fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: [collective_dep, engine_dep, port_dep, toml_dep])
