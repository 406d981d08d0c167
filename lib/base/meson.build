base_lib = static_library('spindrift_base', 'address.cpp', 'text.cpp',
  include_directories: internal_includes, dependencies: fmt_dep)
base_dep = declare_dependency(link_with: base_lib, include_directories: internal_includes, dependencies: fmt_dep)
