forker = executable('forker', 'forker.cpp', dependencies: [spindrift_dep, threads_dep], override_options: test_options)

test('drivers', executable('drivers_test', 'doctor_test.cpp', 'hosts_test.cpp', 'kernel_ports_test.cpp',
    'neighbours_test.cpp', 'udp_test.cpp',
    dependencies: [doctor_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', depends: spindrift_tool, timeout: 300)

test('sharing', executable('sharing_test', 'fork_test.cpp', 'owner_test.cpp', 'share_test.cpp',
    dependencies: [owner_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', depends: [spindrift_tool, forker], timeout: 300)
