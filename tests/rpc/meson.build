calls_exe = executable(
  'calls',
  'answers.cpp',
  'connections.cpp',
  'deadlines.cpp',
  'lending.cpp',
  'metrics.cpp',
  'overload.cpp',
  dependencies: test_support_dep,
)
storm_exe = executable(
  'storm',
  'storm/board.cpp',
  'storm/client.cpp',
  'storm/server.cpp',
  'storm/supervisor.cpp',
  '../support/buffer.cpp',
  include_directories: '..',
  dependencies: heddle_dep,
  # It fills and checks every byte.
  override_options: ['optimization=2'],
)
