# The peer is given no path into lib/, so that it cannot share code with Spindrift.
if openssl_dep.found()
  strict_peer_dep = declare_dependency(dependencies: openssl_dep,
    link_with: static_library('strict_peer', 'frames.cpp', 'initiator.cpp', 'pds.cpp', 'pds_receive.cpp', 'pds_send.cpp',
      'peer.cpp', 'port.cpp', 'target.cpp', 'tss.cpp', dependencies: openssl_dep, override_options: ['optimization=1']))

  test('strict peer', executable('strict_peer_test', 'peer_test.cpp',
      cpp_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
      dependencies: [strict_peer_dep, json_dep, gtest_dep], override_options: test_options),
    protocol: 'gtest', timeout: 120)

  test('against the strict peer', executable('strict_test', 'link.cpp', 'rules_test.cpp', 'verbs_test.cpp',
      dependencies: [strict_peer_dep, engine_dep, gtest_dep], override_options: test_options),
    protocol: 'gtest', timeout: 300)
endif
