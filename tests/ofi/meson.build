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
ofi_test = executable('ofi-test', 'failure_test.cpp', 'transfer_test.cpp', dependencies: [ofi_rig, test_main_dep])

foreach endpoint : ['msg', 'rdm']
  test(
    'ofi-plugin-tcp-' + endpoint,
    ofi_test,
    env: {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': endpoint},
    depends: [ofi_plugin, ofi_peer],
    suite: 'ofi',
    is_parallel: false,
    timeout: 120,
  )
endforeach
