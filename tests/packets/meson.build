ethernet = [softnic_exe, '--host', files('host.toml'), '--']
packet_options = {'depends': plugins, 'is_parallel': false, 'timeout': 120}
pcap_test_dep = dependency('libpcap', required: get_option('pcap'), include_type: 'system')

packet_tests = executable(
  'packet-tests',
  'errors.cpp',
  'model.cpp',
  'queue.cpp',
  'rig.cpp',
  'rules.cpp',
  pcap_test_dep.found() ? ['steering.cpp', 'traffic.cpp'] : [],
  dependencies: [heddle_dep, fmt_dep, pcap_test_dep, softnic_rig_dep, test_main_dep],
  override_options: ['optimization=0'],
)
env_program = find_program('env')
test('packet queues', env_program, args: [ethernet, packet_tests], suite: ['packets', 'softnic'], kwargs: packet_options)
test(
  'C API for packet queues',
  env_program,
  args: [ethernet, c_tests_exe, '--only', 'packets.c'],
  env: {'HEDDLE_PROVIDER': 'verbs'},
  suite: ['packets', 'c', 'softnic'],
  kwargs: packet_options,
)

scripts = {'stock raw_ethernet_bw': 'perftest.sh'}
if pcap_test_dep.found()
  scripts += {'capture and replay': 'capture.sh'}
endif
foreach name, script : scripts
  test(
    name,
    env_program,
    args: [ethernet, files(script)],
    env: {'HEDDLE_TEST_COMMAND': heddle_exe.full_path()},
    suite: ['packets', 'softnic'],
    kwargs: packet_options + {'depends': [heddle_exe, plugins]},
  )
endforeach
