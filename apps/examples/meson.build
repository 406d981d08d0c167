examples = [
  executable('counter', 'counter.c', dependencies: spindrift_dep),
  # On the static library, which then has a user in every build.
  executable('guest', 'guest.cpp', dependencies: [spindrift_static_dep, dpdk_dep], override_options: ['optimization=0']),
]
foreach name : ['hello', 'swap', 'board', 'pin', 'sum', 'watch', 'kv_cache']
  examples += executable(name, name + '.cpp', dependencies: [spindrift_dep, threads_dep], override_options: ['optimization=0'])
endforeach
