test('messages', executable('messages_test', 'matching_test.cpp', 'ordered_test.cpp',
    dependencies: [engine_network_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
