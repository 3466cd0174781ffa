verbs_unit_exe = executable(
  'verbs-unit',
  'unit_choice.cpp',
  'unit_ordering.cpp',
  'unit_sizes.cpp',
  'unit_window.cpp',
  include_directories: verbs_include,
  link_with: verbs_parts,
  dependencies: [test_main_dep, heddle_dep, ibverbs_dep],
)
test('verbs choices and windows', verbs_unit_exe, suite: 'verbs')

verbs_test_exe = executable(
  'verbs-plugin',
  'atomics.cpp',
  'gpu_memory.cpp',
  'host.cpp',
  'hosts.cpp',
  'lanes.cpp',
  'memory_windows.cpp',
  'opening.cpp',
  'outages.cpp',
  'own_receives.cpp',
  'queues.cpp',
  'refusals.cpp',
  'registering.cpp',
  'rig.cpp',
  'routing.cpp',
  'sleeping.cpp',
  'spy.cpp',
  'teardown.cpp',
  'transfers.cpp',
  cpp_args: '-DVERBS_PLUGIN="@0@"'.format(verbs_plugin.full_path()),
  include_directories: common_include,
  dependencies: [test_support_dep, ibverbs_dep, mlx5_dep, dl_dep, threads_dep],
  # So that the plugin calls the spy's functions.
  export_dynamic: true,
  override_options: unoptimised,
)

trespass_exe = executable(
  'verbs-trespass',
  'spy.cpp',
  'trespass.cpp',
  cpp_args: '-DVERBS_PLUGIN="@0@"'.format(verbs_plugin.full_path()),
  dependencies: [test_support_dep, ibverbs_dep, mlx5_dep, dl_dep],
  export_dynamic: true,
  override_options: unoptimised,
)

verbs_runs = [['on Soft-RoCE', 'softroce', softroce_vm, [files('softroce.sh'), verbs_test_exe, heddle_exe, trespass_exe, rails_exe]]]
if have_mlx5_path
  resolving_exe = executable(
    'verbs-resolving',
    'resolving.cpp',
    'spy.cpp',
    cpp_args: '-DVERBS_PLUGIN="@0@"'.format(verbs_plugin.full_path()),
    dependencies: [test_support_dep, ibverbs_dep, mlx5_dep, dl_dep],
    export_dynamic: true,
  )
  verbs_runs += [
    ['against a peer with raw verbs', 'softnic', softnic_exe, ['--', trespass_exe]],
    ['against that peer, with no windows', 'softnic', softnic_exe, ['--host', files('modest.toml'), '--', trespass_exe]],
    ['on the software NIC', 'softnic', softnic_exe, ['--', verbs_test_exe, '--test-suite-exclude=softroce,unchecked,odp-*,host-*']],
    ['with many peers and odd queues', 'softnic', softnic_exe, ['--host', files('queues.toml'), '--', verbs_test_exe, '--test-suite=host-queues']],
    ['without BlueFlame', 'softnic', softnic_exe, ['--doorbells=poll', '--', verbs_test_exe, '--test-suite=unchecked']],
    ['between described devices', 'softnic', softnic_exe, ['--host', files('hosts.toml'), '--', verbs_test_exe, '--test-suite=host-mtus,host-mixed']],
    ['through outages', 'softnic', softnic_exe, ['--host', files('outages.toml'), '--', verbs_test_exe, '--test-suite=host-outages']],
    ['as the lanes of a bond', 'softnic', softnic_exe, ['--host', files('lanes.toml'), '--', verbs_test_exe, '--test-suite=host-lanes']],
    ['with GPUs', 'softnic', softnic_exe, ['--host', files('gpus.toml'), '--', verbs_test_exe, '--test-suite=host-gpus']],
    ['on RoCE', 'softnic', softnic_exe, ['--host', files('roce.toml'), '--', resolving_exe]],
    ['with refused resources', 'softnic', find_program('refusals.sh'), [softnic_exe, verbs_test_exe]],
  ]
  foreach host : ['subnets', 'fabrics', 'placement']
    command = ['--host', files(host + '.toml'), '--', verbs_test_exe, '--test-suite=host-' + host]
    verbs_runs += [['routes by ' + host, 'softnic', softnic_exe, command]]
  endforeach
  # What the device offers, and what the plugin must then find missing.
  foreach offered, missing : {
    'full': '',
    'send,write,read': '',
    'none': 'send, write, read',
    'empty': 'send, write, read',
    'send,recv,write,atomic,srq_recv': 'read',
  }
    suite = '--test-suite=' + (missing == '' ? 'odp-enough' : 'odp-lacking')
    command = ['--odp=' + offered, '--', 'env', 'MISSING=' + missing, verbs_test_exe, suite]
    verbs_runs += [['with paging ' + offered, 'softnic', softnic_exe, command]]
  endforeach
  test('mlx5 barriers', find_program('barriers.sh'), args: verbs_plugin, suite: 'verbs')

  test(
    'H7 conformance on a modest device',
    softnic_exe,
    args: ['--host', files('modest.toml'), '--', conformance_exe],
    env: {'HEDDLE_PROVIDER': 'verbs'},
    depends: plugins,
    suite: ['verbs', 'conformance', 'softnic'],
    priority: longest_test,
    timeout: 600,
  )

  # The headers in traced/ hide the plugin's own.
  barrier_order_exe = executable(
    'verbs-barrier-order',
    'barrier_order.cpp',
    'receive_order.cpp',
    include_directories: [include_directories('traced'), verbs_include],
    dependencies: [test_main_dep, heddle_dep, ibverbs_dep, mlx5_dep],
  )
  test('mlx5 barrier order', barrier_order_exe, suite: 'verbs')
endif
foreach run : verbs_runs
  test(
    'verbs plugin ' + run[0],
    run[2],
    args: run[3],
    depends: plugins,
    suite: ['verbs', run[1]],
    is_parallel: false,
    timeout: 300,
  )
endforeach
