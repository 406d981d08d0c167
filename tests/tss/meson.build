test('tss', executable('tss_test', 'engine_test.cpp', 'keys_test.cpp', 'memory_test.cpp', 'threats_test.cpp', 'tool_test.cpp',
    dependencies: [insider_dep, listing_dep, runtime_test_deps], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', depends: spindrift_tool, timeout: 300)
