test('packet ring', executable('packet_ring_test', 'packet_ring_test.cpp',
    dependencies: [base_dep, gtest_dep], override_options: test_options),
  suite: 'threaded', protocol: 'gtest', timeout: 120)
test('shared-memory links', executable('shm_links_test', 'links_test.cpp',
    dependencies: [shm_dep, gtest_dep], override_options: test_options),
  protocol: 'gtest', timeout: 300)
