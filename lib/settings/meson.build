settings_lib = static_library('spindrift_settings', 'cpus.cpp', 'setting_table.cpp', 'settings.cpp',
  dependencies: toml_dep,
  override_options: ['optimization=1'])
settings_dep = declare_dependency(link_with: settings_lib, dependencies: toml_dep)
