package_files = [
  '__init__.py', '_asyncio.py', '_atomics.py', '_closing.py', '_codes.py', '_native.pyi', 'endpoint.py', 'errors.py',
  'group.py', 'node.py', 'py.typed', 'region.py', 'statistics.py',
]
python.install_sources(package_files, subdir: 'spindrift', pure: false)
foreach name : package_files
  python_package += import('fs').copyfile(name)
endforeach
subdir('torch_backend')

# A wheel carries the library inside its module.
python_package += python.extension_module('_native', native_sources,
  link_args: '-Wl,--version-script=' + native_map,
  link_depends: native_map,
  dependencies: [for_wheel ? spindrift_static_dep : spindrift_dep, fmt_dep, python_dep, pybind11_dep],
  install: true, subdir: 'spindrift', install_rpath: for_wheel ? '' : library_rpath)
