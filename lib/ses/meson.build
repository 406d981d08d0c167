ses_lib = static_library('spindrift_ses', 'atomics.cpp', 'backlog.cpp', 'initiator.cpp', 'message_receives.cpp',
  'messages.cpp', 'receives.cpp', 'responses.cpp', 'target.cpp',
  cpp_args: packet_path_args,
  dependencies: pds_dep)
ses_dep = declare_dependency(link_with: ses_lib, dependencies: pds_dep)
