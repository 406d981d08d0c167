# One precompiled header for all tests, which saves over a third of their compile time. Meson's own `cpp_pch` would build it
# again for each program. ccache saves more, and does not work with it.
if cpp.get_id() == 'gcc' and not cpp.cmd_array()[0].endswith('ccache')
  # A target of its own gets the flags that the tests get, sanitizers included. Where they differ, GCC reads the text.
  compiled = static_library('headers', 'headers.cpp', cpp_args: ['-x', 'c++-header'], pic: false, build_by_default: false,
    dependencies: [gtest_dep, fmt_dep, threads_dep], override_options: test_options)
  precompiled = custom_target(input: compiled.extract_all_objects(recursive: false), output: 'headers.hpp.gch',
    command: ['ln', '-f', '@INPUT@', '@OUTPUT@'])

  # -Wp keeps clang-tidy from trying GCC's file.
  gtest_dep = declare_dependency(sources: precompiled, dependencies: [gtest_dep, fmt_dep, threads_dep],
    include_directories: internal_includes, compile_args: ['-Wp,-include,tests/precompiled/headers.hpp', '-Wno-invalid-pch'])
endif
