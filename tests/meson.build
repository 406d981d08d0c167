# Optimising test bodies costs more build time than it saves in running them.
test_options = ['optimization=0']
# Meson has malloc fill every allocation. For tests of whole nodes that would touch all of each pool, and take long.
untouched_pools = {'MALLOC_PERTURB_': '0'}

# Debian's programs are built without the sanitizer that our libraries may need.
sanitizer_runtime = ''
if get_option('b_sanitize').contains('address')
  sanitizer_runtime = run_command(cpp.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip()
  sanitizer_runtime += ':libstdc++.so.6'  # the runtime looks for the functions that throw as it starts
endif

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
subdir('shm')
subdir('runtime')
subdir('dpdk')
subdir('nics')
subdir('tss')
subdir('fuzz')
subdir('fabric')
subdir('operating')
subdir('messages')
subdir('model')
subdir('strict')
if libfabric_dep.found()
  subdir('libfabric')
endif
subdir('local')
subdir('collective')
subdir('cluster')
subdir('soak')
if with_python
  subdir('python')
endif
if with_nccl
  subdir('nccl')
endif
subdir('install')
