pds_deps = [wire_dep, cc_dep]
pds_lib = static_library('spindrift_pds', 'cnp.cpp', 'connectionless.cpp', 'loss_detection.cpp', 'mismatch.cpp', 'nacks.cpp', 'pdc.cpp',
  'pdc_table.cpp', 'replay.cpp', 'replies.cpp', 'rod.cpp', 'rodl.cpp', 'rodl_handshake.cpp', 'routes.cpp', 'rud.cpp',
  'standard_peers.cpp',
  cpp_args: packet_path_args,
  dependencies: pds_deps)
pds_dep = declare_dependency(link_with: pds_lib, dependencies: pds_deps)
