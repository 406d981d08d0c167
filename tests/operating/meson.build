test('statistics', executable('statistics_test', 'statistics_test.cpp',
    dependencies: runtime_test_deps, override_options: test_options),
  env: untouched_pools, protocol: 'gtest', suite: 'threaded', timeout: 120)

test('operating', executable('operating_test',
    'dissector_test.cpp', 'explain_test.cpp', 'monitor_test.cpp', 'prompt_test.cpp', 'report_test.cpp',
    'service_test.cpp',
    dependencies: [operating_dep, engine_network_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools,
  protocol: 'gtest', suite: 'end-to-end', depends: [spindrift_tool, examples], is_parallel: false, timeout: 600)
