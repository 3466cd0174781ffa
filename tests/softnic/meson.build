softnic_rig_dep = declare_dependency(
  link_with: static_library('softnic-rig', 'rig.cpp', 'direct.cpp', dependencies: [ibverbs_dep, mlx5_dep]),
  dependencies: [ibverbs_dep, mlx5_dep, threads_dep],
)
softnic_test = executable(
  'softnic-test',
  'awkward_test.cpp', 'doorbell_test.cpp', 'ordering_test.cpp', 'paging_test.cpp', 'process_test.cpp',
  'store_test.cpp', 'transfer_test.cpp', 'windows_test.cpp', softnic_store_sources,
  include_directories: softnic_include,
  dependencies: [softnic_rig_dep, test_main_dep],
)
softnic_host_test = executable(
  'softnic-host-test', 'control_test.cpp', 'faults_test.cpp', 'limits_test.cpp',
  dependencies: [softnic_rig_dep, test_main_dep],
)
softnic_gpu_test = executable(
  'softnic-gpu-test', 'dmabuf_test.cpp', 'gpu_test.cpp',
  include_directories: softnic_include,
  dependencies: [softnic_rig_dep, test_main_dep, dl_dep],
)
softnic_planted = executable('softnic-planted', 'planted.cpp', dependencies: softnic_rig_dep)

softnic_modes = host_machine.cpu_family() == 'x86_64' ? ['trap', 'poll'] : ['poll']
foreach mode : softnic_modes
  test(
    'softnic-device-' + mode, softnic_exe,
    args: ['--doorbells=' + mode, '--', softnic_test, '--test-suite-exclude=paging' + (mode == 'poll' ? ',trap' : '')],
    suite: 'softnic', is_parallel: false, timeout: 120,
  )
  test(
    'softnic-planted-' + mode, find_program('planted.sh'),
    args: [softnic_exe, mode, softnic_planted],
    suite: 'softnic', is_parallel: false, timeout: 120,
  )
endforeach

test(
  'softnic-paging', find_program('paging.sh'),
  args: [softnic_exe, softnic_test],
  suite: 'softnic', is_parallel: false, timeout: 120,
)
test(
  'softnic-hosts', find_program('hosts.sh'),
  args: [softnic_exe, softnic_host_test],
  suite: 'softnic', is_parallel: false, timeout: 120,
)
test(
  'softnic-launcher', find_program('launcher.sh'),
  args: [softnic_exe, softnic_library, softnic_planted, get_option('bindir'), softnic_dir, softnic_test],
  suite: 'softnic', is_parallel: false, timeout: 120,
)
foreach name, cases : {'gpu': '--test-suite-exclude=children', 'gpu-crashes': '--test-suite=children'}
  test(
    'softnic-' + name, softnic_exe,
    args: ['--host', files('hosts/gpu.toml'), '--', softnic_gpu_test, cases],
    suite: 'softnic', timeout: 120,
  )
endforeach
# Where ib_core is loaded, libibverbs would ask it for the devices.
test(
  'softnic-hides-kernel-devices', softroce_vm,
  args: [softnic_exe, '--', softnic_planted, 'control'],
  suite: ['softnic', 'softroce'], is_parallel: false, timeout: 300,
)
if get_option('b_sanitize') == 'none'
  test(
    'softnic-callgrind', find_program('callgrind.sh'),
    args: [softnic_exe, softnic_planted],
    suite: 'softnic', is_parallel: false, timeout: 120,
  )
endif

# -F keeps perftest from refusing a CPU whose frequency varies.
foreach name, command : {
  'rc-pingpong': ['ibv_rc_pingpong', '-c'],
  'rc-pingpong-events': ['ibv_rc_pingpong', '-c', '-e'],
  'srq-pingpong': ['ibv_srq_pingpong', '-c'],
  'ud-pingpong': ['ibv_ud_pingpong', '-c'],
  'write-bw': ['ib_write_bw', '-F'],
  'read-bw': ['ib_read_bw', '-F'],
  'send-lat': ['ib_send_lat', '-F'],
  'send-lat-events': ['ib_send_lat', '-F', '-e'],
  'atomic-bw': ['ib_atomic_bw', '-F'],
}
  test(
    'softnic-stock-' + name, find_program('stock-pair.sh'),
    args: [softnic_exe, softnic_modes[0], command],
    suite: 'softnic', is_parallel: false, timeout: 120,
  )
endforeach
