# checks.py, which `./dev nics` runs, needs only the tool.
if find_program('apt-get', required: false).found()
  driver_headers = custom_target(output: ['ethdev_driver.h', 'bus_driver.h', 'dev_driver.h'],
    command: [files('driver_headers.sh'), '@OUTDIR@'])
  test('nic', executable('nic_test', 'nic_test.cpp', 'test_nic.cpp', driver_headers,
      implicit_include_directories: false,
      cpp_args: ['-DALLOW_EXPERIMENTAL_API', '-DALLOW_INTERNAL_API', '-isystem', meson.current_build_dir()],
      dependencies: [runtime_test_deps, dpdk_dep],
      override_options: test_options),
    env: untouched_pools, protocol: 'gtest', timeout: 300, depends: spindrift_tool)
endif
