fabric_lib = static_library('spindrift_fabric',
  'dimensions.cpp', 'egress.cpp', 'flow_hosts.cpp', 'flow_list.cpp',
  'hosts.cpp', 'network.cpp', 'options.cpp', 'payloads.cpp', 'scenario.cpp',
  'simulate.cpp', 'switch.cpp', 'traffic.cpp',
  'csig_port.cpp', 'frame_editor.cpp',
  dependencies: [engine_dep, toml_dep],
  override_options: ['optimization=2'])
fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: [engine_dep, toml_dep])
