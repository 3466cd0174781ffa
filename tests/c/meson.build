c_tests_exe = executable(
  'c-api',
  'active.c',
  'calls.c',
  'connections.c',
  'contexts.c',
  'device.c',
  'growth.c',
  'heap.c',
  'memory.c',
  'messages.c',
  'misuse.c',
  'one_sided.c',
  'operations.c',
  'packets.c',
  'peers.c',
  'rig.c',
  'runner.c',
  'workers.c',
  'operator_new.cpp',
  # coverage.sh learns from the dynamic loader which functions are called, so they are bound lazily.
  c_args: ['-pedantic', '-D_GNU_SOURCE', '-DHEDDLE_C_NO_PLT=', '-DHEDDLE_VERSION="@0@"'.format(meson.project_version())],
  link_args: '-Wl,-z,lazy',
  dependencies: [heddle_dep, threads_dep],
  # Optimising the checks would take longer than running them.
  override_options: ['optimization=0'],
)

c_options = {'depends': plugins, 'timeout': 120}
foreach provider : ['shm', 'tcp'] + (have_ofi ? ['ofi:tcp'] : [])
  test(
    'C API on ' + provider.replace(':', ' '),
    c_tests_exe,
    env: {'HEDDLE_PROVIDER': provider},
    suite: ['c', 'loopback'],
    kwargs: c_options,
  )
endforeach
if have_softnic
  test(
    'C API on the software NIC',
    softnic_exe,
    args: ['--', c_tests_exe],
    env: {'HEDDLE_PROVIDER': 'verbs'},
    suite: ['c', 'softnic'],
    kwargs: c_options,
  )
  foreach provider : ['shm', 'tcp', 'verbs']
    test(
      'C API with device memory on ' + provider,
      softnic_exe,
      args: ['--gpu', '--', c_tests_exe, '--only', 'device.c'],
      env: {'HEDDLE_PROVIDER': provider},
      suite: ['c', 'softnic'],
      kwargs: c_options,
    )
  endforeach
endif

c_compiler = meson.get_compiler('c').cmd_array()
test(
  'every C function is exported and called',
  find_program('coverage.sh'),
  args: [libheddle, c_tests_exe, have_softnic ? softnic_exe : 'absent', c_compiler],
  suite: ['c', 'loopback'],
  kwargs: c_options,
)
test(
  'the C headers are C11 and C++',
  find_program('headers.sh'),
  env: {'CC': ' '.join(c_compiler), 'CXX': ' '.join(cpp.cmd_array())},
  suite: ['c', 'unit'],
  timeout: 120,
)
