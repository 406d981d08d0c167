fuzz_targets = {
  'capture': [decode_dep],
  'flow_list': [fabric_dep],
  'frame': [tss_dep],
  'key_file': [tss_dep],
  'settings': [settings_dep, fabric_dep],
}

if get_option('fuzz')
  foreach name, needs : fuzz_targets
    executable(name, 'fuzzer.cpp', name + '.cpp',
      cpp_args: '-DSPINDRIFT_FUZZ_TARGET=' + name, link_args: '-fsanitize=fuzzer', dependencies: needs)
  endforeach
endif
