benchmark('wire', executable('wire_bench', 'wire_bench.cpp', dependencies: [wire_dep, benchmark_dep]))
benchmark('engine', executable('engine_bench', 'engine_bench.cpp', dependencies: [engine_dep, benchmark_dep]), timeout: 120)

# instructions/count.py runs this.
executable('counted-workloads', 'instructions/workloads.cpp', dependencies: engine_dep,
  cpp_args: '-DBUILD_OPTIONS="-O@0@@1@"'.format(get_option('optimization'), get_option('b_lto') ? ' -flto' : ''))

# ./dev bench runs these.
if gtest_dep.found()
  minimal_loop = executable('minimal_loop', 'minimal_loop.cpp', dependencies: [dpdk_dep, net_ring_dep])
  side_by_side = executable('side-by-side', 'side_by_side/contest.cpp', 'side_by_side/main.cpp',
    'side_by_side/one_process.cpp', 'side_by_side/operating.cpp', 'side_by_side/two_processes.cpp',
    dependencies: [process_dep, settings_dep],
    override_options: test_options)
  alias_target('bench-programs', side_by_side, minimal_loop, spindrift_tool, cc_objects_link)
endif
benchmark('cc', executable('cc_bench', 'cc_bench.cpp', dependencies: [cc_dep, benchmark_dep],
    cpp_args: '-DOBJECTS="@0@"'.format(meson.project_build_root() / 'cc')),
  depends: cc_objects_link)
