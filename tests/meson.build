# Optimising test bodies costs more build time than it saves in running them.
test_options = ['optimization=0']

subdir('precompiled')
subdir('support')

subdir('base')
subdir('wire')
subdir('pds')
subdir('engine')
subdir('cc')
subdir('apps')
subdir('end-to-end')
subdir('drivers')
subdir('runtime')
subdir('dpdk')
subdir('tss')
subdir('fuzz')
subdir('fabric')
subdir('operating')
subdir('messages')
if libfabric_dep.found()
  subdir('libfabric')
endif
subdir('local')
subdir('collective')
subdir('soak')
subdir('install')
