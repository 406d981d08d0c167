isal_dep = dependency('libisal')

wire_lib = static_library('spindrift_wire',
  'cnp.cpp', 'crc.cpp', 'csig.cpp', 'discovery.cpp', 'envelope.cpp', 'framer.cpp',
  'packet.cpp', 'reject.cpp', 'transit.cpp', 'ufh.cpp', on_x86 ? 'crc_x86.cpp' : [],
  dependencies: [base_dep, isal_dep],
)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: base_dep)
