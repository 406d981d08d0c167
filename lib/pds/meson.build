pds_deps = [base_dep, wire_dep, cc_dep]
pds_lib = static_library('spindrift_pds', 'congestion.cpp', 'credit_pacer.cpp', dependencies: pds_deps)
pds_dep = declare_dependency(link_with: pds_lib, dependencies: pds_deps)
