# These spin on two cores, so each has the machine to itself.
foreach name : ['one_process', 'two_processes']
  test(name, executable(name + '_test', name + '_test.cpp', dependencies: [process_dep, gtest_dep], override_options: test_options),
    env: untouched_pools,
    protocol: 'gtest', suite: 'end-to-end', depends: spindrift_tool, is_parallel: false, timeout: 600)
endforeach
