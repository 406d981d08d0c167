backend_files = [
  '__init__.py', '_backend.py', '_membership.py', '_messages.py', '_process_group.py', '_tensors.py', '_work.py',
]
python.install_sources(backend_files, subdir: 'spindrift/torch_backend', pure: false)
foreach name : backend_files
  python_package += import('fs').copyfile(name)
endforeach
