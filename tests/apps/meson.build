test('apps', executable('apps_test', 'traffic_test.cpp', dependencies: [traffic_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest')
