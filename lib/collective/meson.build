vector_libs = []
foreach name, flags : on_x86 ? {'avx2': ['-mavx2', '-mf16c'], 'avx512': ['-mavx512f']} : {}
  vector_libs += static_library('spindrift_reduce_' + name, 'reduce_vector.cpp',
    cpp_args: flags, include_directories: internal_includes)
endforeach

collective_lib = static_library('spindrift_collective', 'group.cpp', 'reduce.cpp', 'reducer.cpp', 'task.cpp', 'trial.cpp',
  link_with: vector_libs,
  dependencies: [base_dep, wire_dep],
  override_options: ['optimization=2'])
collective_dep = declare_dependency(link_with: collective_lib, dependencies: [base_dep, wire_dep])
