engine_lib = static_library('spindrift_engine',
  'anomalies.cpp', 'cnp.cpp', 'core.cpp', 'engine.cpp', 'feedback.cpp', 'inbound.cpp', 'lifecycle.cpp', 'outbound.cpp', 'recovery.cpp',
  'replay.cpp', 'replies.cpp', 'security.cpp', 'steering.cpp',
  dependencies: [ses_dep, tss_dep])
engine_dep = declare_dependency(link_with: engine_lib, dependencies: [ses_dep, tss_dep])
