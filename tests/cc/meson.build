faulty_objects = []
foreach fault : ['branches', 'call', 'divide', 'entropy', 'global', 'hold', 'hookless', 'index', 'loop', 'newer',
                 'older', 'outside', 'pointer', 'table', 'undeclared', 'window']
  faulty_objects += custom_target(input: 'faulty.c', output: fault + '.bpf.o', depfile: fault + '.bpf.d',
    command: [cc_bpf_command, '-DFAULT_' + fault])
endforeach

test('cc', executable('cc_test', 'controllers_test.cpp', 'ebpf_test.cpp', 'paths_test.cpp',
    dependencies: [cc_dep, process_dep, gtest_dep], override_options: test_options),
  depends: [cc_objects_link, faulty_objects],
  protocol: 'gtest', timeout: 300)

test('cc in use', executable('cc_use_test', 'link_estimate_test.cpp', 'link_test.cpp', 'model_test.cpp',
    'tool_test.cpp', dependencies: [api_dep, engine_network_dep, fabric_dep, process_dep, gtest_dep], override_options: test_options),
  depends: [cc_objects_link, faulty_objects, spindrift_tool],
  env: untouched_pools, protocol: 'gtest', timeout: 600)
