engine_deps = [pds_dep, ses_dep, tss_dep]
engine_lib = static_library('spindrift_engine', 'config.cpp', 'engine.cpp', 'inbound.cpp', 'inbound_connectionless.cpp',
  'inbound_local.cpp',
  'outbound.cpp', 'pdc_map.cpp', 'posting.cpp', 'steering.cpp',
  cpp_args: packet_path_args,
  dependencies: engine_deps)
engine_dep = declare_dependency(link_with: engine_lib, dependencies: engine_deps)
