# ./dev soak builds only this, and it runs the tool and loads an eBPF object.
soak = executable('soak', 'cluster.cpp', 'lane.cpp', 'main.cpp',
  dependencies: [spindrift_dep, process_dep, frame_dep],
  link_depends: [cc_objects_link, spindrift_tool],
  override_options: ['optimization=1'])
test('soak', soak, args: ['4s'], env: untouched_pools, timeout: 120)

test('memory', executable('memory_tests', 'memory_test.cpp', dependencies: [engine_dep, gtest_dep],
    override_options: test_options),
  env: untouched_pools,
  protocol: 'gtest')
