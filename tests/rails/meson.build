rails_exe = executable(
  'rails',
  'cards.cpp',
  'links.cpp',
  'side.cpp',
  'traffic.cpp',
  '../faults/link.cpp',
  dependencies: test_support_dep,
  override_options: unoptimised,
)
rails_options = {'depends': plugins, 'is_parallel': false, 'timeout': 300}

test(
  'rails of tcp',
  find_program('../faults/in-namespace.sh'),
  args: [rails_exe, '--source-file=*links.cpp'],
  suite: ['rails', 'namespaces'],
  kwargs: rails_options,
)

if have_softnic
  test(
    'rails on four cards',
    softnic_exe,
    args: ['--host', files('four.toml'), '--', rails_exe, '--source-file=*cards.cpp'],
    suite: ['rails', 'softnic'],
    kwargs: rails_options,
  )
endif
