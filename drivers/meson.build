dpdk_dep = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
# The one driver that is called by name; EAL loads the others as plug-ins.
net_ring_dep = cpp.find_library('rte_net_ring', dirs: dpdk_dep.get_variable('libdir'))

dpdk_lib = static_library('spindrift_dpdk',
  'dpdk/device.cpp', 'dpdk/eal.cpp', 'dpdk/memif.cpp', 'dpdk/monitor.cpp', 'dpdk/nic.cpp', 'dpdk/pci.cpp', 'dpdk/pool.cpp',
  'dpdk/ports.cpp', 'dpdk/queue.cpp', 'dpdk/steering.cpp',
  'host_addresses.cpp', 'inheritance.cpp', 'interface.cpp', 'listener.cpp', 'machine.cpp',
  cpp_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [settings_dep, dpdk_dep, net_ring_dep])

subdir('xdp')
socket_drivers_lib = static_library('spindrift_socket_drivers',
  'packet/port.cpp', 'shared/client.cpp', 'shared/meeting.cpp', 'socket_port.cpp', 'udp/port.cpp', 'udp/sockets.cpp',
  'xdp/port.cpp', 'xdp/socket.cpp', 'xdp/steering.cpp',
  steering_program,
  link_with: dpdk_lib,
  dependencies: [settings_dep, shm_dep, wire_dep, dependency('libbpf'), dependency('libxdp', include_type: 'system')])

driver_libs = [dpdk_lib, socket_drivers_lib]

link_lib = static_library('spindrift_link', 'link.cpp', link_with: driver_libs, dependencies: [port_dep, settings_dep])
link_dep = declare_dependency(link_with: link_lib, dependencies: [port_dep, settings_dep])

owner_lib = static_library('spindrift_owner', 'shared/owner.cpp', dependencies: [link_dep, shm_dep])
owner_dep = declare_dependency(link_with: owner_lib, dependencies: [link_dep, shm_dep])
