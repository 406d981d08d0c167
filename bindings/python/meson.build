# The Python package. It sees only the public headers. This folder of the build is laid out for PYTHONPATH.
native_sources = files('native/endpoint.cpp', 'native/loan.cpp', 'native/module.cpp', 'native/node.cpp',
  'native/operation.cpp', 'native/posting.cpp')
native_map = meson.current_source_dir() / 'native/module.map'
python_path = meson.current_build_dir()
python_package = []
subdir('spindrift')
if not for_wheel
  subdir('spindrift.dist-info')

  # Under /usr/local, Debian 12's Meson chooses a folder that Debian's Python does not search.
  chosen_dir = get_option('prefix') / python.get_install_dir(pure: false)
  searched_dir = run_command(python, '-c', 'import sysconfig; print(sysconfig.get_path("platlib"))', check: true).stdout().strip()
  if get_option('prefix') == '/usr/local' and searched_dir.startswith('/usr/local/') and searched_dir / '' != chosen_dir / ''
    foreach name : ['spindrift', 'spindrift.dist-info']
      install_symlink(name, pointing_to: chosen_dir / name, install_dir: searched_dir)
    endforeach
  endif
endif
alias_target('python', python_package)
