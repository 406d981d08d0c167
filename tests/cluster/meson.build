cluster_rank = executable('rank', 'rank.cpp', include_directories: internal_includes, dependencies: spindrift_dep,
  override_options: test_options)

test('cluster', executable('cluster_test', 'cluster_test.cpp', dependencies: [process_dep, gtest_dep],
    cpp_args: '-DSANITIZED=@0@'.format(get_option('b_sanitize') != 'none'), override_options: test_options),
  env: untouched_pools, protocol: 'gtest', suite: 'end-to-end', depends: cluster_rank, is_parallel: false, timeout: 600)
