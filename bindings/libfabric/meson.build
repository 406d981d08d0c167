# The libfabric provider. It sees only the public headers.
version_parts = meson.project_version().split('.')
provider = shared_module('spindrift-fi',
  'address_set.cpp', 'address_vector.cpp', 'atomics.cpp', 'collectives.cpp', 'completion_queue.cpp', 'counter.cpp',
  'domain.cpp', 'endpoint.cpp', 'endpoint_groups.cpp', 'endpoint_transfers.cpp', 'event_queue.cpp', 'fabric.cpp',
  'group.cpp', 'info.cpp', 'lives.cpp', 'memory_region.cpp', 'messages.cpp', 'name.cpp', 'object.cpp', 'pieces.cpp',
  'placement.cpp', 'rma.cpp', 'shared_endpoint.cpp', 'waiting.cpp',
  cpp_args: ['-DSPINDRIFT_MAJOR=' + version_parts[0], '-DSPINDRIFT_MINOR=' + version_parts[1]],
  # Libfabric unloads its providers when a program is done with it, perhaps with a domain's threads still running.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'provider.map', '-Wl,-z,nodelete'],
  link_depends: 'provider.map',
  dependencies: [spindrift_dep, libfabric_dep, fmt_dep, threads_dep],
  build_rpath: '$ORIGIN',  # for the link at the top of the build tree
  install: true, install_dir: provider_dir, install_rpath: provider_rpath)
