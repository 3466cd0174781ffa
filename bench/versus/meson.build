versus_include = [include_directories('.'), heddle_app_include, public_include]
versus_agent = static_library(
  'versus-agent',
  'agents/agent.cpp',
  '../../apps/heddle/measure/pattern.cpp',
  '../../apps/heddle/process/interrupt.cpp',
  '../../apps/heddle/process/line_stream.cpp',
  include_directories: versus_include,
)
versus_driver = static_library(
  'versus-driver',
  'driver/agents.cpp',
  'driver/field.cpp',
  'driver/options.cpp',
  'driver/process.cpp',
  'driver/race.cpp',
  'driver/report.cpp',
  'driver/statistics.cpp',
  'driver/tools.cpp',
  '../../apps/heddle/common/text.cpp',
  '../../apps/heddle/process/cpus.cpp',
  include_directories: versus_include,
  dependencies: fmt_dep,
  # Nothing in it is timed, and so it compiles sooner.
  override_options: ['optimization=0'],
)
versus_options = {'include_directories': versus_include, 'link_with': [versus_driver, versus_agent]}
versus_exe = executable(
  'versus',
  'agents/bare.cpp',
  'agents/heddle.cpp',
  'agents/socket.cpp',
  'driver/main.cpp',
  dependencies: [heddle_dep, fmt_dep],
  kwargs: versus_options,
)
versus_programs = [versus_exe, plugins]

ucx_dep = dependency('ucx', version: '>=1.13', method: 'pkg-config', include_type: 'system', required: false)
ucx_prefix = []
if ucx_dep.found()
  ucx_prefix = ucx_dep.get_variable('prefix')
  versus_programs += executable(
    'versus-ucx',
    'agents/ucx.cpp',
    include_directories: versus_include,
    link_with: versus_agent,
    dependencies: ucx_dep,
  )
endif
alias_target('versus-programs', versus_programs)

versus_parts = executable(
  'versus-parts',
  'test/parts.cpp',
  dependencies: [test_main_dep, heddle_dep, fmt_dep],
  override_options: ['optimization=0'],
  kwargs: versus_options,
)
test('the arithmetic of versus', versus_parts, depends: versus_exe, suite: 'bench')
test(
  'versus runs every contender',
  find_program('isolated'),
  args: [files('test/smoke.sh'), versus_exe, ucx_prefix],
  depends: versus_programs,
  suite: 'bench',
  is_parallel: false,
  timeout: 300,
)
