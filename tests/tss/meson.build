test('tss', executable('tss_test', 'engine_test.cpp', 'keys_test.cpp', 'memory_test.cpp', 'threats_test.cpp', 'tool_test.cpp',
    dependencies: [insider_dep, listing_dep, runtime_test_deps], override_options: test_options),
  env: untouched_pools, protocol: 'gtest', depends: spindrift_tool, timeout: 300)

# The cipher of other machines. Its object file keeps the library's out of the program.
if ipsec_mb_dep.found() and openssl_dep.found()
  test('tss on OpenSSL', executable('tss_openssl_test', '../../lib/tss/cipher_openssl.cpp', 'keys_test.cpp', 'memory_test.cpp',
      dependencies: [insider_dep, listing_dep, runtime_test_deps, openssl_dep], override_options: test_options),
    env: untouched_pools, protocol: 'gtest', timeout: 300)
endif
