dpdk_tests = executable('dpdk_tests', 'dpdk_test.cpp', 'programs_test.cpp',
  dependencies: [runtime_test_deps, allocations_dep, dpdk_dep.partial_dependency(compile_args: true, includes: true)],
  override_options: test_options)
test('dpdk', dpdk_tests, env: untouched_pools, protocol: 'gtest', timeout: 300,
  depends: [spindrift_tool, spindrift_static, examples, cc_objects_link])
