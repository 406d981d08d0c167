ses_lib = static_library('spindrift_ses', 'atomics.cpp', 'backlog.cpp', 'deferral.cpp', 'groups.cpp', 'initiator.cpp', 'matcher.cpp', 'messages.cpp',
  'packer.cpp', 'responses.cpp', 'retries.cpp', 'target.cpp', 'target_groups.cpp', 'target_packed.cpp',
  cpp_args: packet_path_args,
  dependencies: wire_dep)
ses_dep = declare_dependency(link_with: ses_lib, dependencies: wire_dep)
