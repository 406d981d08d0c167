test('fabric', executable('fabric_test',
    'default_test.cpp', 'htsim_test.cpp', 'input_test.cpp', 'model_test.cpp', 'scale_up_test.cpp', 'sim_command_test.cpp',
    'storage_test.cpp', 'study_test.cpp', 'switch_test.cpp', 'topology_test.cpp',
    dependencies: [sim_dep, insider_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', depends: spindrift_tool, timeout: 300)
