fuzz_targets = {
  'capture': [decode_dep, insider_dep],
  'flow_list': [sim_input_dep],
  'frame': [insider_dep, listing_dep],
  'key_file': [tss_dep],
  'settings': [settings_dep, fabric_dep],
  'shared_memory': [shm_dep],
  'whole_engine': [insider_dep],
}

replay_sources = ['replay_test.cpp']
replay_deps = [process_dep, gtest_dep]
foreach name, needs : fuzz_targets
  replay_sources += name + '.cpp'
  replay_deps += needs
  if get_option('fuzz')
    executable(name, 'fuzzer.cpp', name + '.cpp',
      cpp_args: '-DSPINDRIFT_FUZZ_TARGET=' + name, link_args: '-fsanitize=fuzzer', dependencies: needs)
  endif
endforeach

test('fuzz corpus', executable('replay_test', replay_sources, dependencies: replay_deps, override_options: test_options),
  protocol: 'gtest', timeout: 300)
