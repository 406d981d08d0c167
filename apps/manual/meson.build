# The writer links the tool's own commands and asks them what they take, so what it writes cannot drift from them.
command_sources = []
foreach source : tool_sources
  if import('fs').name(source) != 'main.cpp'
    command_sources += source
  endif
endforeach
manual_writer = executable('write-manual', 'completion.cpp', 'main.cpp', 'man_page.cpp', 'reference.cpp',
  objects: spindrift_tool.extract_objects(command_sources),
  dependencies: tool_deps,
  override_options: ['optimization=0'])

manual_files = []
foreach kind, place : {
  'man': ['spindrift.1', get_option('mandir') / 'man1'],
  'bash': ['spindrift', get_option('datadir') / 'bash-completion/completions'],
  'zsh': ['_spindrift', get_option('datadir') / 'zsh' / (get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions')],
}
  manual_files += custom_target(output: place[0], capture: true,
    command: [manual_writer, kind, meson.project_version(), get_option('prefix') / get_option('datadir')],
    install: true, install_dir: place[1])
endforeach
