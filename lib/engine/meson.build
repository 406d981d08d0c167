engine_lib = static_library('spindrift_engine',
  'cnp.cpp', 'core.cpp', 'engine.cpp', 'feedback.cpp', 'inbound.cpp', 'lifecycle.cpp', 'outbound.cpp', 'recovery.cpp',
  'replies.cpp', 'steering.cpp',
  dependencies: ses_dep)
engine_dep = declare_dependency(link_with: engine_lib, dependencies: ses_dep)
