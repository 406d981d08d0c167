harness_lib = static_library('runtime_harness', 'harness.cpp', dependencies: api_dep, override_options: ['optimization=1'])
runtime_test_deps = [declare_dependency(link_with: harness_lib), api_dep, process_dep, gtest_dep]

runtime_tests = executable('runtime_tests', 'close_test.cpp', 'node_test.cpp', 'service_test.cpp',
  'settings_test.cpp', 'threads_test.cpp',
  dependencies: runtime_test_deps,
  override_options: test_options)
test('runtime', runtime_tests, env: untouched_pools, protocol: 'gtest', suite: 'threaded', timeout: 300,
  depends: [spindrift_tool, cc_objects_link])
