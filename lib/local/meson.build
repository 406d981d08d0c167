local_lib = static_library('spindrift_local',
  'executor.cpp', 'inbound.cpp', 'lifecycle.cpp', 'outbound.cpp', 'pod.cpp', 'receiver.cpp', 'sender.cpp',
  cpp_args: packet_path_args,
  dependencies: [ses_dep, tss_dep])
local_dep = declare_dependency(link_with: local_lib, dependencies: [ses_dep, tss_dep])
