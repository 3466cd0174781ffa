calls_exe = executable(
  'calls',
  'answers.cpp',
  'connections.cpp',
  'deadlines.cpp',
  'lending.cpp',
  'malformed.cpp',
  'metrics.cpp',
  'overload.cpp',
  include_directories: core_include,
  dependencies: test_support_dep,
  override_options: unoptimised,
)
storm_exe = executable(
  'storm',
  'storm/board.cpp',
  'storm/client.cpp',
  'storm/server.cpp',
  'storm/supervisor.cpp',
  '../support/buffer.cpp',
  '../support/device_bytes.cpp',
  include_directories: '..',
  dependencies: heddle_dep,
  # It fills and checks every byte.
  override_options: ['optimization=2'],
)

test(
  'calls, their metrics page and promtool',
  find_program('promtool.sh'),
  args: calls_exe,
  env: {'HEDDLE_PROVIDER': 'shm'},
  depends: plugins,
  suite: 'rpc',
)

# The conformance suite's rigs. A guest is slow, and so only has a short storm.
foreach rig : rigs
  name = rig[0].replace(':', ' ')
  is_guest = rig[1] == 'softroce'
  runs = {'a storm of calls on ' + name: [[storm_exe, is_guest ? '200' : '1000', is_guest ? '2' : '3'], {}]}
  if rig[0] in ['shm', 'tcp', 'verbs mlx5 to mlx5']
    runs += {'calls on ' + name: [[calls_exe, '--test-case-exclude=promtool*'], {}]}
  endif
  if rig[0] == 'shm'
    by_rendezvous = {'HEDDLE_PROTOCOL_RENDEZVOUS_THRESHOLD': '0'}
    runs += {'a storm of calls on shm, all by rendezvous': [[storm_exe, '1000', '3'], by_rendezvous]}
  endif
  foreach title, run : runs
    command = rig[2] + run[0]
    arguments = []
    foreach index : range(1, command.length())
      arguments += [command[index]]
    endforeach
    test(
      title,
      command[0],
      args: arguments,
      env: rig[3] + run[1],
      depends: plugins,
      suite: ['rpc', rig[1]] + (rig[0].endswith('mlx5 to generic') ? ['variants'] : []),
      is_parallel: not is_guest,
      timeout: 600,
    )
  endforeach
endforeach

test(
  'calls to a service on two threads',
  calls_exe,
  args: '--test-case=a service spreads*',
  env: {'HEDDLE_PROVIDER': 'shm'},
  depends: plugins,
  suite: ['rpc', 'threads'],
)
