rank_dep = declare_dependency(include_directories: internal_includes, dependencies: libfabric_dep,
  link_with: static_library('test_rank', 'rank.cpp',
    cpp_args: '-DPROVIDER_FOLDER="@0@"'.format(meson.project_build_root()),
    include_directories: internal_includes, dependencies: libfabric_dep, override_options: test_options))
peer_program = executable('peer', 'peer.cpp', dependencies: rank_dep, override_options: test_options)
member_program = executable('member', 'member.cpp', dependencies: rank_dep, override_options: test_options)

libfabric_test = executable('libfabric_test',
  'atomics_test.cpp', 'collectives_test.cpp', 'datagrams_test.cpp', 'info_test.cpp', 'memory_test.cpp',
  'messages_test.cpp', 'names_test.cpp', 'objects_test.cpp', 'pieces_test.cpp', 'processes_test.cpp', 'versions_test.cpp',
  dependencies: [rank_dep, process_dep, gtest_dep], override_options: test_options)
test('libfabric', libfabric_test, env: untouched_pools, protocol: 'gtest',
  depends: [provider_link, peer_program, member_program], timeout: 300)

test('libfabric_threads', executable('libfabric_threads_test', 'threads_test.cpp',
    dependencies: [rank_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', suite: 'threaded', depends: [provider_link, peer_program], timeout: 120)

test('mpi', executable('mpi_test', 'programs_test.cpp',
    cpp_args: '-DSANITIZER_RUNTIME="@0@"'.format(sanitizer_runtime),
    dependencies: [process_dep, gtest_dep], override_options: test_options),
  args: '--gtest_filter=-SlowJob.*', env: untouched_pools,
  protocol: 'gtest', depends: [provider_link, spindrift_tool], is_parallel: false, timeout: 1800)
