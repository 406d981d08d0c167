test('local', executable('local_test', 'codec_test.cpp',
    dependencies: [wire_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
