cli11_dep = dependency('CLI11', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
pmix_dep = dependency('pmix', required: get_option('pmix'), include_type: 'system')

# The parts that the tests also try on their own.
heddle_app_include = include_directories('.')
heddle_app_arithmetic = files('measure/pattern.cpp', 'measure/histogram.cpp')
heddle_app_views = files(
  'common/text.cpp',
  'compare/page/chart.cpp',
  'compare/page/page.cpp',
  'compare/phrases.cpp',
  'compare/sheet.cpp',
  'compare/standings.cpp',
  'compare/table.cpp',
  'measure/plan.cpp',
  'output/csv.cpp',
)

# The way from bindir to libdir, so that an installed tree finds its library under any prefix and can be moved.
from_parts = (get_option('prefix') / get_option('bindir')).split('/')
to_parts = (get_option('prefix') / get_option('libdir')).split('/')
shared_parts = 0
foreach part : from_parts
  if shared_parts == to_parts.length() or part != to_parts[shared_parts]
    break
  endif
  shared_parts += 1
endforeach
heddle_rpath = '$ORIGIN'
foreach index : range(shared_parts, from_parts.length())
  heddle_rpath = heddle_rpath / '..'
endforeach
foreach index : range(shared_parts, to_parts.length())
  heddle_rpath = heddle_rpath / to_parts[index]
endforeach

heddle_exe = executable(
  'heddle',
  heddle_app_arithmetic,
  heddle_app_views,
  'main.cpp',
  'bw/bw.cpp',
  'bw/source.cpp',
  'cli/command.cpp',
  'cli/device_options.cpp',
  'cli/failure.cpp',
  'cli/run_options.cpp',
  'cli/settings_options.cpp',
  'cli/spectator.cpp',
  'cli/test_command.cpp',
  'cli/values.cpp',
  'common/json.cpp',
  'compare/baseline.cpp',
  'compare/compare.cpp',
  'compare/host.cpp',
  'compare/json.cpp',
  'compare/page/file.cpp',
  'compare/remote.cpp',
  'compare/rounds.cpp',
  'compare/saved.cpp',
  'compare/survey.cpp',
  'compare/tcp.cpp',
  'config/config.cpp',
  'doctor/cards.cpp',
  'doctor/chart.cpp',
  'doctor/devices.cpp',
  'doctor/doctor.cpp',
  'doctor/host.cpp',
  'doctor/path.cpp',
  'info/choice.cpp',
  'info/document.cpp',
  'info/info.cpp',
  'info/inventory.cpp',
  'info/options.cpp',
  'info/system.cpp',
  'info/text.cpp',
  'measure/arena.cpp',
  'measure/benchmark.cpp',
  'measure/client.cpp',
  'measure/crew.cpp',
  'measure/json.cpp',
  'measure/lane.cpp',
  'measure/load.cpp',
  'measure/passes.cpp',
  'measure/peer.cpp',
  'measure/server.cpp',
  'measure/serving.cpp',
  'measure/session.cpp',
  'measure/setup.cpp',
  'measure/sinks.cpp',
  'measure/visit.cpp',
  'measure/waiter.cpp',
  'measure/watchdog.cpp',
  'output/printer.cpp',
  'output/records.cpp',
  'output/table.cpp',
  'pingpong/pingpong.cpp',
  'probe/finding.cpp',
  'probe/loopback.cpp',
  'probe/probe.cpp',
  'probe/process.cpp',
  'process/child.cpp',
  'process/cpus.cpp',
  'process/interrupt.cpp',
  'process/line_stream.cpp',
  'process/lock_limit.cpp',
  'ranks/launcher.cpp',
  'ranks/outcome.cpp',
  'ranks/pattern.cpp',
  'ranks/ranks.cpp',
  'ranks/roster.cpp',
  pmix_dep.found() ? 'ranks/world_pmix.cpp' : 'ranks/world_absent.cpp',
  'side/json.cpp',
  'side/side.cpp',
  dependencies: [heddle_dep, cli11_dep, json_dep, fmt_dep, pmix_dep, threads_dep],
  install: true,
  install_rpath: heddle_rpath,
)
