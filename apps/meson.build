json_dep = dependency('nlohmann_json', include_type: 'system')
cli11_dep = dependency('CLI11', include_type: 'system')

output_lib = static_library('tool_output', 'frame/json.cpp', 'frame/readable.cpp', 'frame/table.cpp',
  dependencies: [base_dep, json_dep],
  override_options: [get_option('b_sanitize') == 'none' ? 'optimization=1' : 'optimization=0'])
output_dep = declare_dependency(link_with: output_lib, dependencies: [base_dep, json_dep])

# Reading a command line takes no time that matters, and optimising CLI11 takes half a minute.
frame_lib = static_library('tool_frame',
  'frame/command_line.cpp', 'frame/flags.cpp', 'frame/interrupt.cpp', 'frame/setting_flags.cpp',
  dependencies: [output_dep, cli11_dep, settings_dep],
  override_options: ['optimization=0'])
frame_dep = declare_dependency(link_with: frame_lib, dependencies: [output_dep, settings_dep])

# The root meson.build links these, so that the tool lands at the top of the build folder.
tool_sources = files('main.cpp', 'version.cpp')
tool_deps = [frame_dep]

listing_lib = static_library('tool_listing', 'decode/listing.cpp', 'decode/local_packet.cpp', dependencies: wire_dep)
listing_dep = declare_dependency(link_with: listing_lib, dependencies: wire_dep)
decode_lib = static_library('tool_decode', 'decode/capture_file.cpp', 'decode/decoder.cpp', 'decode/summary.cpp',
  dependencies: [listing_dep, tss_dep, dependency('libpcap')])
decode_dep = declare_dependency(link_with: decode_lib, dependencies: [listing_dep, tss_dep])
tool_sources += files('decode/decode.cpp')
tool_deps += decode_dep

traffic_lib = static_library('tool_traffic',
  'traffic/buffer.cpp', 'traffic/checker.cpp', 'traffic/client.cpp', 'traffic/control.cpp', 'traffic/inbox.cpp',
  'traffic/loads.cpp', 'traffic/polling.cpp', 'traffic/raw.cpp', 'traffic/report.cpp', 'traffic/server.cpp',
  'traffic/breakdown.cpp', 'traffic/port_statistics.cpp', 'traffic/tool_node.cpp', 'traffic/testbed.cpp',
  dependencies: [frame_dep, api_dep])
traffic_dep = declare_dependency(link_with: traffic_lib, dependencies: [frame_dep, api_dep])
tool_sources += files('loopback.cpp', 'perf.cpp', 'perf_serve.cpp')
tool_deps += traffic_dep

tool_sources += files('keygen.cpp')
tool_deps += tss_dep

csv_dep = meson.get_compiler('cpp').find_library('csv', has_headers: 'csv.h')
sim_input_lib = static_library('tool_sim_input',
  'sim/connection_matrix.cpp', 'sim/flow_list.cpp', 'sim/size_file.cpp', 'sim/text_input.cpp', 'sim/topology_file.cpp',
  dependencies: [fabric_dep, csv_dep, dependency('icu-uc', include_type: 'system')],
  override_options: ['optimization=1'])
sim_input_dep = declare_dependency(link_with: sim_input_lib, dependencies: fabric_dep)
tool_sources += files('switch.cpp')
tool_deps += [fabric_dep, link_dep]

tool_sources += files('share.cpp')
tool_deps += owner_dep

collective_tool_deps = [traffic_dep, fabric_dep]
collective_tool_lib = static_library('tool_collective',
  'collective/children.cpp', 'collective/commands.cpp', 'collective/model.cpp', 'collective/rank.cpp',
  'collective/reducing.cpp', 'collective/sweep.cpp',
  dependencies: collective_tool_deps,
  override_options: ['optimization=1'])
collective_tool_dep = declare_dependency(link_with: collective_tool_lib, dependencies: collective_tool_deps)
tool_deps += collective_tool_dep

subdir('cc')

doctor_lib = static_library('doctor', 'doctor/checks.cpp', dependencies: api_dep, override_options: ['optimization=0'])
doctor_dep = declare_dependency(link_with: doctor_lib, dependencies: api_dep)
tool_sources += files('doctor/doctor.cpp')
tool_deps += doctor_dep

# Nothing here is on the packet path.
operating_deps = [traffic_dep, fabric_dep, dependency('libedit', include_type: 'system'),
  dependency('prometheus-cpp-pull', include_type: 'system')]
operating_lib = static_library('tool_operating',
  'monitor/exporter.cpp', 'monitor/metrics.cpp', 'monitor/reading.cpp', 'monitor/top.cpp', 'monitor/top_view.cpp',
  'prompt/generator.cpp', 'prompt/grammar.cpp', 'prompt/line_reader.cpp', 'prompt/session.cpp',
  'report/chart.cpp', 'report/page.cpp', 'report/perf_page.cpp', 'report/report_file.cpp',
  cpp_args: '-DSPINDRIFT_TOOL_VERSION="@0@"'.format(meson.project_version()),
  dependencies: operating_deps,
  override_options: ['optimization=1'])
operating_dep = declare_dependency(link_with: operating_lib, dependencies: operating_deps)
tool_deps += operating_dep

sim_deps = [sim_input_dep, collective_tool_dep, operating_dep, csv_dep]
sim_lib = static_library('tool_sim',
  'sim/csv_output.cpp', 'sim/figures.cpp', 'sim/json_output.cpp', 'sim/page.cpp', 'sim/request.cpp', 'sim/sim.cpp',
  'sim/text_output.cpp', 'sim/trial.cpp',
  dependencies: sim_deps,
  override_options: ['optimization=1'])
sim_dep = declare_dependency(link_with: sim_lib, dependencies: sim_deps)
tool_deps += sim_dep

install_data('wireshark/spindrift.lua', '../config/alerts.yml')
