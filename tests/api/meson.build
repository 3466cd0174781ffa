# What does not depend on the provider, tested once, on ofi:tcp.
test(
  'handles and connecting',
  executable('api', 'connecting.cpp', 'handles.cpp', dependencies: test_support_dep),
  depends: plugins,
  suite: 'loopback',
  is_parallel: false,
  timeout: 120,
)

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
