ipsec_mb_dep = cpp.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h', required: false)
openssl_dep = dependency('libcrypto', version: '>= 3', required: not ipsec_mb_dep.found())
cipher_flag = ipsec_mb_dep.found() ? '-lIPSec_MB' : '-lcrypto'

tss_lib = static_library('spindrift_tss',
  ipsec_mb_dep.found() ? 'cipher_ipsec_mb.cpp' : 'cipher_openssl.cpp',
  'counter_file.cpp', 'key_file.cpp', 'keygen.cpp', 'keyring.cpp', 'locked.cpp', 'opener.cpp', 'sealer.cpp', 'traces.cpp',
  dependencies: [wire_dep, ipsec_mb_dep.found() ? ipsec_mb_dep : openssl_dep])
tss_dep = declare_dependency(link_with: tss_lib, dependencies: wire_dep)
