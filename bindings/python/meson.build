# The Python package. It sees only the public headers. This folder of the build is laid out for PYTHONPATH.
native_sources = files('native/endpoint.cpp', 'native/loan.cpp', 'native/module.cpp', 'native/node.cpp',
  'native/operation.cpp', 'native/posting.cpp')
native_map = meson.current_source_dir() / 'native/module.map'
python_path = meson.current_build_dir()
python_package = []
subdir('spindrift')
if not for_wheel
  subdir('spindrift.dist-info')
endif
alias_target('python', python_package)
