test('messages', executable('messages_test', 'backlog_test.cpp', 'matching_test.cpp', 'ordered_test.cpp',
    'unordered_test.cpp',
    dependencies: [engine_network_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
test('messages-library', executable('messages_library_test', 'library_test.cpp',
    dependencies: [spindrift_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', timeout: 120)
