shm_lib = static_library('spindrift_shm', 'links.cpp', 'socket.cpp', dependencies: base_dep)
shm_dep = declare_dependency(link_with: shm_lib, dependencies: base_dep)
