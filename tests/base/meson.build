test('base', executable('base_test', 'address_test.cpp', 'containers_test.cpp', 'histogram_test.cpp', 'text_test.cpp',
    dependencies: [base_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest')
