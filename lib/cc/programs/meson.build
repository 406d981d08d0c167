cc_data_dir = get_option('datadir') / 'spindrift/cc'

cc_objects = []
foreach name : cc_programs
  cc_objects += custom_target(input: name + '.c', output: name + '.bpf.o', depfile: name + '.bpf.d',
    command: cc_bpf_command,
    install: true, install_dir: cc_data_dir)
endforeach

# The sources are starting points for users' own programs.
install_subdir('.', install_dir: cc_data_dir, exclude_files: 'meson.build', strip_directory: true)
install_data(meson.project_source_root() / 'config/starter.c', install_dir: cc_data_dir)
