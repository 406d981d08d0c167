nccl_harness_dep = declare_dependency(include_directories: internal_includes, dependencies: threads_dep,
  compile_args: '-DNCCL_PLUGIN="@0@"'.format(nccl_plugin.full_path()))
nccl_echo = executable('echo', 'echo.cpp', dependencies: nccl_harness_dep, override_options: test_options)
test('nccl', executable('nccl_test', 'plugin_test.cpp',
    dependencies: [nccl_harness_dep, process_dep, gtest_dep], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', suite: 'threaded', depends: [nccl_plugin, nccl_echo], timeout: 120)
