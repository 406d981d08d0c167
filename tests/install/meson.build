test('exports', find_program('exports.sh'), suite: 'install',
  args: [spindrift_shared, get_variable('provider', []), get_variable('nccl_plugin', [])])
test('manual', find_program('manual.sh'), args: [spindrift_tool, manual_files], suite: 'install')

# A user's program is built without a sanitizer's runtime, and could not load such a library.
if get_option('b_sanitize') == 'none'
  test('install', find_program('staged.sh'), depends: installed_targets, suite: 'install', timeout: 300,
    args: [meson.project_build_root(), get_option('prefix'), get_option('libdir'),
           libfabric_dep.found() ? [] : '--no-provider', with_nccl ? [] : '--no-nccl', with_python ? [] : '--no-python'],
    env: with_python ? {'PYTHON': python.full_path()} : {})
  test('only the product', find_program('only_product.sh'), suite: 'install', timeout: 300)
  test('subproject', find_program('subproject.sh'), args: '--set-up-only', suite: 'install', timeout: 300)
endif
