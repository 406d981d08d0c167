test('local', executable('local_test', 'codec_test.cpp', 'profile_test.cpp', 'property_test.cpp',
    dependencies: [insider_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
