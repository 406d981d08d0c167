ipsec_mb_dep = cpp.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h')

tss_lib = static_library('spindrift_tss',
  'cipher.cpp', 'key_file.cpp', 'keygen.cpp', 'keyring.cpp', 'locked.cpp', 'opener.cpp', 'sealer.cpp',
  'traces.cpp',
  dependencies: [wire_dep, ipsec_mb_dep])
tss_dep = declare_dependency(link_with: tss_lib, dependencies: wire_dep)
