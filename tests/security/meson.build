test(
  'secrets and encryption',
  executable(
    'security',
    'admission.cpp',
    'privacy.cpp',
    'relay.cpp',
    dependencies: [test_support_dep, dependency('openssl', include_type: 'system')],
    override_options: ['optimization=0'],
  ),
  depends: plugins,
  suite: 'loopback',
  timeout: 120,
)
