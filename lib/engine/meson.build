engine_lib = static_library('spindrift_engine',
  'anomalies.cpp', 'backlog.cpp', 'cnp.cpp', 'core.cpp', 'engine.cpp', 'acks.cpp', 'inbound.cpp', 'lifecycle.cpp',
  'mismatch.cpp', 'rod.cpp', 'outbound.cpp', 'pod.cpp', 'posting.cpp', 'loss_detection.cpp', 'replay.cpp', 'replies.cpp',
  'security.cpp', 'steering.cpp',
  cpp_args: packet_path_args,
  dependencies: [local_dep, ses_dep, tss_dep])
engine_dep = declare_dependency(link_with: engine_lib, dependencies: [local_dep, ses_dep, tss_dep])
