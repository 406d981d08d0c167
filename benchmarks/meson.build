benchmark('wire', executable('wire_bench', 'wire_bench.cpp', dependencies: [wire_dep, benchmark_dep]))
benchmark('engine', executable('engine_bench', 'engine_bench.cpp', dependencies: [engine_dep, benchmark_dep]), timeout: 120)

# instructions/count.py runs this.
executable('counted-workloads', 'instructions/workloads.cpp', dependencies: engine_dep,
  cpp_args: '-DBUILD_OPTIONS="-O@0@@1@"'.format(get_option('optimization'), get_option('b_lto') ? ' -flto' : ''))

# ./dev bench runs these.
if gtest_dep.found() and ipsec_mb_dep.found()
  minimal_loop = executable('minimal_loop', 'minimal_loop.cpp', dependencies: [dpdk_dep, net_ring_dep])
  cipher_loop = executable('cipher_loop', 'cipher_loop.cpp', dependencies: ipsec_mb_dep)
  side_by_side = executable('side-by-side',
    'side_by_side/bar_chart.cpp', 'side_by_side/contenders.cpp', 'side_by_side/contest.cpp', 'side_by_side/cpu_time.cpp',
    'side_by_side/ends.cpp', 'side_by_side/findings.cpp', 'side_by_side/main.cpp', 'side_by_side/one_process.cpp',
    'side_by_side/operating.cpp', 'side_by_side/outage.cpp', 'side_by_side/paths.cpp', 'side_by_side/peers.cpp',
    'side_by_side/rounds.cpp', 'side_by_side/routed.cpp', 'side_by_side/series.cpp', 'side_by_side/targets.cpp',
    'side_by_side/tcp_stream.cpp', 'side_by_side/two_processes.cpp',
    dependencies: [process_dep, operating_dep],
    override_options: test_options,
    build_by_default: false)
  idle_process = executable('idle_process', 'idle_process.cpp', dependencies: spindrift_dep, override_options: test_options)
  bench_programs = [side_by_side, minimal_loop, cipher_loop, idle_process, spindrift_tool, cc_objects_link,
    get_variable('provider_link', [])]

  driver_lib = static_library('peer_driver', 'peers/driver.cpp', dependencies: traffic_dep,
    override_options: test_options,
    build_by_default: false)
  peers = {'ucx': dependency('ucx', required: false, include_type: 'system'), 'libfabric': libfabric_dep}
  foreach name, peer_dep : peers
    if peer_dep.found()
      bench_programs += executable(name + '-driver', 'peers' / name + '.cpp',
        link_with: driver_lib,
        dependencies: [traffic_dep, peer_dep],
        build_by_default: false)
    endif
  endforeach
  alias_target('bench-programs', bench_programs)
endif
benchmark('cc', executable('cc_bench', 'cc_bench.cpp', dependencies: [cc_dep, benchmark_dep],
    cpp_args: '-DOBJECTS="@0@"'.format(meson.project_build_root() / 'cc')),
  depends: cc_objects_link)

# bindings/compare.py runs these.
if gtest_dep.found() and with_nccl and with_python
  alias_target('bench-bindings', nccl_plugin, python_package,
    executable('bindings-ends', 'bindings/ends.cpp', dependencies: [spindrift_dep, nccl_harness_dep], build_by_default: false))
endif
