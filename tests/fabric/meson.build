fabric_exe = executable(
  'fabric',
  'completions.cpp',
  'hints.cpp',
  'messages.cpp',
  'peers.cpp',
  'rig.cpp',
  dependencies: [test_support_dep, fabric_dep],
  override_options: unoptimised,
)

foreach provider : ['shm', 'tcp']
  test(
    'the libfabric provider over ' + provider,
    fabric_exe,
    env: {
      'FI_PROVIDER_PATH': meson.project_build_root() / 'adapters/libfabric',
      'FI_HEDDLE_IFACE': 'lo',
      'HEDDLE_PROVIDER': provider,
    },
    depends: [fabric_adapter, plugins],
    suite: ['fabric', 'loopback'],
    timeout: 300,
  )
endforeach
