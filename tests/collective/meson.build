pod_lib = static_library('test_pod', 'pod.cpp', dependencies: [collective_dep, engine_network_dep], override_options: ['optimization=1'])

test('collective', executable('collective_test', 'groups_test.cpp', 'reduce_test.cpp', 'model_test.cpp',
    link_with: pod_lib, dependencies: [api_dep, fabric_dep, engine_network_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', timeout: 600)

test('collective_programs', executable('collective_programs_test', 'programs_test.cpp',
    dependencies: [spindrift_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools,
  protocol: 'gtest', suite: 'end-to-end', depends: [spindrift_tool, examples], is_parallel: false, timeout: 600)

test('collective_threads', executable('collective_threads_test', 'threads_test.cpp',
    dependencies: [spindrift_dep, threads_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', suite: 'threaded', timeout: 120)
