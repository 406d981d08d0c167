engine_network_lib = static_library('engine_network', 'network.cpp', dependencies: engine_dep, override_options: ['optimization=1'])
engine_network_dep = declare_dependency(link_with: engine_network_lib, dependencies: engine_dep)

insider_lib = static_library('insider', '../tss/insider.cpp', dependencies: engine_network_dep,
  override_options: ['optimization=1'])
insider_dep = declare_dependency(link_with: insider_lib, dependencies: engine_network_dep)

test('engine', executable('engine_test', 'atomics_test.cpp', 'cnp_test.cpp', 'connectionless_test.cpp',
    'delivery_test.cpp', 'dependency_test.cpp',
    'fast_paths_test.cpp', 'isolation_test.cpp', 'keyed_pieces_test.cpp', 'lifecycle_test.cpp', 'mismatch_test.cpp',
    'peers_test.cpp', 'property_test.cpp', 'reuse_test.cpp', 'routes_test.cpp', 'sync_groups_test.cpp', 'verbs_test.cpp',
    dependencies: [insider_dep, allocations_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
