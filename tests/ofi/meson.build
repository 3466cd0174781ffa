ofi_rig = declare_dependency(
  link_with: static_library(
    'ofi-rig',
    'rig.cpp',
    cpp_args: [
      '-DOFI_PLUGIN="@0@"'.format(ofi_plugin.full_path()),
      '-DOFI_PEER="@0@"'.format(meson.current_build_dir() / 'ofi-peer'),
    ],
    include_directories: public_include,
  ),
  include_directories: public_include,
  dependencies: [dl_dep, threads_dep],
)
ofi_peer = executable('ofi-peer', 'peer.cpp', dependencies: ofi_rig)
ofi_test = executable(
  'ofi-test',
  'failure_test.cpp',
  'host_test.cpp',
  'packing_test.cpp',
  'transfer_test.cpp',
  export_dynamic: true,
  dependencies: [ofi_rig, test_main_dep],
)
fabric_shim = shared_module(
  'fabric-shim',
  'shim/endpoint.cpp',
  'shim/memory.cpp',
  'shim/profile.cpp',
  'shim/variants.cpp',
  dependencies: [fabric_dep.partial_dependency(compile_args: true, includes: true), dl_dep, threads_dep],
)
ofi_parts = [ofi_plugin, ofi_peer, fabric_shim]

test(
  'ofi-shim-can-fail',
  executable('ofi-shim-test', 'shim_test.cpp', dependencies: [fabric_dep, test_main_dep]),
  env: {'LD_PRELOAD': fabric_shim.full_path()},
  depends: fabric_shim,
  suite: 'ofi',
  is_parallel: false,
)

# Each case starts libfabric afresh, in a child.
ofi_process_test = executable(
  'ofi-process-test',
  'child.cpp',
  'memory_limit_test.cpp',
  'start_up_test.cpp',
  'variants_test.cpp',
  dependencies: [ofi_rig, fabric_dep, test_main_dep],
)
# Or Debian's psm library turns a crash into an exit, and leaves a file.
plain_signals = {'IPATH_NO_BACKTRACE': '1'}
test(
  'ofi-variants',
  ofi_process_test,
  args: '--test-suite=shim',
  env: plain_signals + {'LD_PRELOAD': fabric_shim.full_path(), 'FI_OFI_RXM_MSG_RX_SIZE': '512'},
  depends: ofi_parts,
  suite: 'ofi',
  timeout: 120,
)
test(
  'ofi-start-up',
  ofi_process_test,
  # The sanitizers cannot work under a limit on address space.
  args: '--test-suite=start-up' + (get_option('b_sanitize') == 'none' ? ',memory-limit' : ''),
  env: plain_signals,
  depends: ofi_parts,
  suite: 'ofi',
  timeout: 120,
)

foreach endpoint : ['msg', 'rdm']
  test(
    'ofi-plugin-tcp-' + endpoint,
    ofi_test,
    args: ['--test-suite-exclude=faults,softroce' + (endpoint == 'msg' ? ',rdm' : '')],
    env: {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': endpoint},
    depends: ofi_parts,
    suite: 'ofi',
    is_parallel: false,
    timeout: 120,
  )
endforeach

test(
  'ofi-tcp-1000-clients',
  executable('ofi-crowd', 'crowd.cpp', dependencies: test_support_dep),
  depends: plugins,
  suite: ['ofi', 'loopback'],
  is_parallel: false,
  timeout: 180,
)

foreach profile, unfit : {'efa': 'tcp', 'cxi': 'tcp,faults', 'psm3': 'tcp,faults', 'verbs': 'tcp,faults,rdm'}
  posed = {'HEDDLE_PROVIDER': 'ofi:' + profile, 'FABRIC_SHIM': profile, 'LD_PRELOAD': fabric_shim.full_path()}
  # Or ofi_rxm, beneath the shim, clears 64 MiB of buffers for each test case. The plain RDM runs keep its default.
  posed += {'FI_OFI_RXM_MSG_RX_SIZE': '512'}
  test(
    'ofi-plugin-as-' + profile,
    ofi_test,
    args: ['--test-suite-exclude=softroce,' + unfit],
    env: posed,
    depends: ofi_parts,
    suite: 'ofi',
    timeout: 120,
  )
  test(
    'conformance on ofi posing as ' + profile,
    conformance_exe,
    env: posed,
    depends: plugins + [fabric_shim],
    suite: ['conformance', 'ofi', 'variants'],
    priority: longest_test,
    timeout: 600,
  )
endforeach

test(
  'ofi-opx-only-by-name',
  ofi_test,
  args: ['--test-case=devices are listed once each*'],
  env: {'FABRIC_SHIM': 'opx', 'LD_PRELOAD': fabric_shim.full_path()},
  depends: ofi_parts,
  suite: 'ofi',
)

# The sanitizers need /proc themselves.
if get_option('b_sanitize') == 'none'
  test('ofi-warns-without-proc', find_program('no-proc.sh'), args: ofi_test, depends: ofi_parts, suite: 'ofi')
endif

test(
  'ofi-plugin-verbs-softroce',
  softroce_vm,
  args: [
    'sh',
    '-c',
    '"$0" --test-suite-exclude=tcp,faults,rdm && "$1" --test-suite=softroce',
    ofi_test,
    ofi_process_test,
  ],
  env: {'HEDDLE_PROVIDER': 'ofi:verbs'},
  depends: ofi_parts,
  suite: ['ofi', 'softroce'],
  is_parallel: false,
  timeout: 300,
)
