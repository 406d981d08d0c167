# The wrapped calls are in host_calls.cpp.
model_test = executable('model_test', 'cluster.cpp', 'generator.cpp', 'host_calls.cpp', 'memory.cpp', 'messages.cpp',
  'model_test.cpp', 'network.cpp', 'outcomes.cpp', 'regions.cpp', 'scenario.cpp', 'timing.cpp', 'violations.cpp',
  dependencies: [api_dep, gtest_dep],
  link_args: ['-Wl,--wrap=getentropy,--wrap=ppoll,--wrap=sched_yield,--wrap=malloc_trim'],
  override_options: ['optimization=2'])
test('model', model_test, env: untouched_pools, protocol: 'gtest', timeout: 300)
