unruly_plugin = shared_library(
  'heddle-unruly',
  'unruly/alarm.cpp',
  'unruly/connection.cpp',
  'unruly/options.cpp',
  'unruly/plugin.cpp',
  'unruly/transport.cpp',
  'unruly/work.cpp',
  name_prefix: '',
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: [public_include, common_include, include_directories('..')],
  cpp_args: '-DHEDDLE_OFI_PLUGIN="@0@"'.format(ofi_plugin.full_path()),
  dependencies: [dl_dep, threads_dep],
)

faults_exe = executable(
  'faults',
  'chaos/board.cpp',
  'chaos/messages.cpp',
  'chaos/one_sided.cpp',
  'chaos/partner.cpp',
  'chaos/roles.cpp',
  'chaos/side.cpp',
  'chaos/supervisor.cpp',
  'chaos/tracker.cpp',
  'cut_link.cpp',
  'failed_calls.cpp',
  'footprint.cpp',
  'link.cpp',
  'networks.cpp',
  cpp_args: '-DHEDDLE_UNRULY_FOLDER="@0@"'.format(meson.current_build_dir()),
  link_with: unruly_plugin,
  dependencies: test_support_dep,
)

fault_options = {'depends': [plugins, unruly_plugin], 'is_parallel': false, 'timeout': 300}
unruly_tcp = {'HEDDLE_PROVIDER': 'unruly:tcp', 'HEDDLE_PLUGIN_PATH': meson.current_build_dir()}

# ofi:tcp has no other capability, so between them these two go without each. See also each-capability.sh.
foreach name, words : {
  'unordered': 'delay,full,no-send-after-write,no-abort,no-cheap-registration,register-local',
  'with messages only': 'delay,full,no-one-sided,no-ring,no-wait',
}
  test(
    'conformance on an unruly provider, ' + name,
    conformance_exe,
    env: unruly_tcp + {'HEDDLE_TEST_UNRULY': words},
    suite: ['faults', 'conformance', 'loopback', 'variants'],
    kwargs: fault_options + {'is_parallel': true, 'priority': long_test},
  )
endforeach

# Messages carry the puts and gets of ofi:tcp, so only here are a provider's own unordered.
test(
  'conformance on an unruly provider around shm, unordered',
  conformance_exe,
  args: '--source-file=*keys.cpp,*lists.cpp,*lost.cpp,*ordering*.cpp,*sizes.cpp',
  env: unruly_tcp + {
    'HEDDLE_PROVIDER': 'unruly',
    'HEDDLE_TEST_INNER': shm_plugin.full_path(),
    'HEDDLE_TEST_UNRULY': 'delay,full,no-send-after-write,no-cheap-registration,register-local',
  },
  suite: ['faults', 'conformance', 'loopback', 'variants'],
  kwargs: fault_options + {'is_parallel': true, 'priority': long_test},
)

test(
  'a provider whose calls fail',
  faults_exe,
  args: '--source-file=*failed_calls.cpp',
  suite: ['faults', 'loopback'],
  kwargs: fault_options,
)

test(
  'a cut link',
  find_program('in-namespace.sh'),
  args: [faults_exe, '--source-file=*cut_link.cpp'],
  suite: ['faults', 'namespaces'],
  kwargs: fault_options,
)

test(
  'firewalls, NAT, IPv6 and strangers',
  find_program('in-namespace.sh'),
  args: [faults_exe, '--source-file=*networks.cpp'],
  suite: ['faults', 'namespaces'],
  kwargs: fault_options,
)

chaos_runs = {
  'shm': {'HEDDLE_PROVIDER': 'shm'},
  'tcp': {'HEDDLE_PROVIDER': 'tcp'},
  'ofi tcp, connected': {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'msg'},
  'ofi tcp, RDM': {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'rdm'},
  'an unruly provider': unruly_tcp + {
    'HEDDLE_TEST_UNRULY': 'delay,full,no-send-after-write,no-cheap-registration,register-local',
  },
}
foreach name, settings : chaos_runs
  test(
    'chaos on ' + name,
    faults_exe,
    args: '--test-case=chaos*',
    env: settings,
    suite: ['faults', 'loopback'],
    kwargs: fault_options,
  )
endforeach

if have_softnic
  chaos_runs = {
    'the software NIC': {'HEDDLE_PROVIDER': 'verbs'},
    # Only here are injections, flushes and the device's atomics refused as full or delayed.
    'an unruly provider around the software NIC': unruly_tcp + {
      'HEDDLE_PROVIDER': 'unruly',
      'HEDDLE_TEST_INNER': verbs_plugin.full_path(),
      'HEDDLE_TEST_UNRULY': 'delay,full,no-sender-free',
    },
  }
  foreach name, settings : chaos_runs
    test(
      'chaos on ' + name,
      softnic_exe,
      args: ['--', faults_exe, '--test-case=chaos*'],
      env: settings,
      suite: ['faults', 'softnic'],
      kwargs: fault_options,
    )
  endforeach
endif
