test('pds', executable('pds_test', 'windows_test.cpp', dependencies: [pds_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest')
