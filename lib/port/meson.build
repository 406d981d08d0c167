port_lib = static_library('spindrift_port',
  'capture.cpp', 'faults.cpp', 'neighbour_port.cpp', 'neighbours.cpp', 'rails.cpp', 'router.cpp',
  dependencies: [base_dep, wire_dep, dependency('libpcap', include_type: 'system')])
port_dep = declare_dependency(link_with: port_lib, dependencies: [base_dep, wire_dep])
