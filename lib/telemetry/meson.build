telemetry_lib = static_library('spindrift_telemetry', 'snapshot.cpp', dependencies: runtime_dep)
telemetry_dep = declare_dependency(link_with: telemetry_lib, dependencies: runtime_dep)
