# What a wheel gets from pyproject.toml. PyTorch finds the back end through it.
foreach name : ['METADATA', 'entry_points.txt']
  configure_file(input: name + '.in', output: name, configuration: {'version': meson.project_version()},
    install_dir: python.get_install_dir(pure: false) / 'spindrift.dist-info')
endforeach
