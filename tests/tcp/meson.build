test(
  'tcp',
  executable(
    'tcp',
    'frames.cpp',
    'peers.cpp',
    'rig.cpp',
    objects: tcp_plugin.extract_all_objects(recursive: false),
    dependencies: test_support_dep,
    override_options: ['optimization=0'],
  ),
  depends: plugins,
  suite: 'loopback',
  timeout: 120,
)
