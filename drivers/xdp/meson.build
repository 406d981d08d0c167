# The kernel's headers are in a folder named after the host, which clang does not search for the BPF target.
multiarch = run_command(cpp.cmd_array(), '-print-multiarch', check: false).stdout().strip()
steering_object = custom_target('steer.bpf.o', input: 'steer.bpf.c', output: 'steer.bpf.o', depend_files: 'rule.h',
  command: [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror', '-idirafter', '/usr/include' / multiarch,
            '-fdebug-prefix-map=' + meson.project_build_root() + '=.', '-c', '@INPUT@', '-o', '@OUTPUT@'])

# Its bytes as a C initialiser, so that the library needs no file at run time.
steering_program = custom_target('steer.bpf.inc', input: steering_object, output: 'steer.bpf.inc', capture: true,
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
