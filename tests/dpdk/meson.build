dpdk_tests = executable('dpdk_tests', 'dpdk_test.cpp', 'programs_test.cpp',
  dependencies: [runtime_test_deps, allocations_dep],
  override_options: test_options)
test('dpdk', dpdk_tests, env: untouched_pools, protocol: 'gtest', timeout: 300,
  depends: [spindrift_tool, spindrift_static, examples, cc_objects_link])
