meddler = shared_library(
  'heddle-meddler',
  'meddler.cpp',
  name_prefix: '',
  include_directories: [public_include, include_directories('..')],
  cpp_args: '-DHEDDLE_OFI_PLUGIN="@0@"'.format(meson.project_build_root() / 'providers/ofi/heddle-ofi.so'),
  dependencies: dl_dep,
)

# What does not depend on the provider, tested once, on tcp.
test(
  'handles, connecting and faults',
  executable(
    'api',
    'connecting.cpp',
    'coroutines.cpp',
    'expected_peer.cpp',
    'faults.cpp',
    'fairness.cpp',
    'handlers.cpp',
    'handles.cpp',
    'mailbox.cpp',
    'matching.cpp',
    'promises.cpp',
    cpp_args: '-DHEDDLE_MEDDLER_FOLDER="@0@"'.format(meson.current_build_dir()),
    link_with: meddler,
    dependencies: test_support_dep,
    override_options: unoptimised,
  ),
  depends: plugins,
  suite: ['loopback', 'threads'],
  is_parallel: false,
  timeout: 120,
)

# Unoptimised, where no compiler turns the step from one coroutine to another into a jump.
test(
  'tasks and peers',
  executable('tasks', 'peers.cpp', 'tasks.cpp', dependencies: test_support_dep, override_options: ['optimization=0']),
  depends: plugins,
  suite: 'loopback',
  timeout: 120,
)

allocation_exe = executable(
  'allocation',
  'allocation.cpp',
  '../c/operator_new.cpp',
  dependencies: test_support_dep,
  override_options: ['unity=off', 'optimization=0'],
)
allocation_rigs = [
  ['shm', {'HEDDLE_PROVIDER': 'shm'}],
  ['tcp', {'HEDDLE_PROVIDER': 'tcp'}],
  ['tcp, encrypted', {'HEDDLE_PROVIDER': 'tcp', 'HEDDLE_SECURITY_SECRET': 'the secret of these tests'}],
  ['ofi tcp, connected', {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'msg'}],
  ['ofi tcp, RDM', {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'rdm'} + few_rxm_buffers],
]
foreach rig : allocation_rigs
  test('failed allocations on ' + rig[0], allocation_exe, env: rig[1], depends: plugins, suite: 'loopback', timeout: 120)
endforeach
if have_softnic
  test(
    'failed allocations on the software NIC',
    softnic_exe,
    args: ['--', allocation_exe],
    env: {'HEDDLE_PROVIDER': 'verbs'},
    depends: plugins,
    suite: 'softnic',
    timeout: 120,
  )
endif

test(
  'keeping messages without memory',
  executable('starving', 'starving.cpp', export_dynamic: true, dependencies: test_support_dep),
  depends: plugins,
  suite: 'loopback',
  timeout: 120,
)

test(
  'a plugin that is a bad guest',
  executable(
    'guest',
    'guest.cpp',
    export_dynamic: true,
    cpp_args: '-DHEDDLE_PLUGIN_FOLDER="@0@"'.format(meson.current_build_dir()),
    dependencies: test_support_dep,
  ),
  depends: shared_module('heddle-rude', 'rude.cpp', name_prefix: '', override_options: ['b_lundef=false']),
  suite: 'unit',
)

setup_exe = executable(
  'setup-thread',
  'setup_thread.cpp',
  cpp_args: '-DHEDDLE_MEDDLER_FOLDER="@0@"'.format(meson.current_build_dir()),
  link_with: meddler,
  # So that the library calls its resolver.
  export_dynamic: true,
  dependencies: [test_support_dep, dl_dep],
)
foreach provider : ['shm', 'ofi'] + (have_softnic ? ['verbs'] : [])
  test(
    'the set-up thread with ' + provider,
    find_program('env'),
    args: [provider == 'verbs' ? [softnic_exe, '--'] : [], setup_exe],
    env: {'HEDDLE_TEST_INNER': meson.project_build_root() / 'providers' / provider / 'heddle-@0@.so'.format(provider)},
    depends: plugins,
    suite: ['threads', provider == 'verbs' ? 'softnic' : 'loopback'],
    timeout: 120,
  )
endforeach

daemon_exe = executable('daemon', 'daemon.cpp', dependencies: test_support_dep)
foreach provider : ['shm', 'tcp', 'ofi:tcp'] + (have_softnic ? ['verbs'] : [])
  test(
    'a daemon on ' + provider.replace(':', ' '),
    find_program('env'),
    args: [provider == 'verbs' ? [softnic_exe, '--'] : [], daemon_exe],
    env: {'HEDDLE_PROVIDER': provider},
    depends: plugins,
    suite: provider == 'verbs' ? 'softnic' : 'loopback',
    timeout: 120,
  )
endforeach

if have_softnic
  test(
    'provider choice',
    softnic_exe,
    args: ['--', executable('choice', 'choice.cpp', dependencies: test_support_dep)],
    depends: plugins,
    suite: 'softnic',
    is_parallel: false,
    timeout: 120,
  )
endif
