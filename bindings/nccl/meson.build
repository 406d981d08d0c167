# NCCL's network plug-in. It sees only the public headers.
nccl_plugin = shared_module('nccl-net-spindrift', 'connection.cpp', 'network.cpp', 'plugin.cpp',
  # NCCL unloads a plug-in after its last communicator, and the next one must find the same state.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'plugin.map', '-Wl,-z,nodelete'],
  link_depends: 'plugin.map',
  dependencies: [spindrift_dep, fmt_dep, threads_dep],
  install: true, install_rpath: library_rpath == '' ? '' : '$ORIGIN')
