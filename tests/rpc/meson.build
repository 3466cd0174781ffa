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
