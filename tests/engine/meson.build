engine_network_lib = static_library('engine_network', 'network.cpp', dependencies: engine_dep, override_options: ['optimization=1'])
engine_network_dep = declare_dependency(link_with: engine_network_lib, dependencies: engine_dep)

test('engine', executable('engine_test', 'cnp_test.cpp', 'delivery_test.cpp', 'dependency_test.cpp',
    'isolation_test.cpp', 'lifecycle_test.cpp', 'mismatch_test.cpp', 'property_test.cpp', 'reuse_test.cpp',
    'fast_paths_test.cpp', 'verbs_test.cpp',
    dependencies: [engine_network_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
