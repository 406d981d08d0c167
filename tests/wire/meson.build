test('wire', executable('wire_test', 'decode_test.cpp', 'frames_test.cpp', 'scale_up_test.cpp', 'vectors_test.cpp',
    dependencies: [listing_dep, process_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', depends: spindrift_tool, timeout: 120)
