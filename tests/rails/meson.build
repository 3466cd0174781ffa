rails_exe = executable(
  'rails',
  'control_socket.cpp',
  'failover.cpp',
  'gpu.cpp',
  'links.cpp',
  'narrow.cpp',
  'side.cpp',
  'soft_roce.cpp',
  'striping.cpp',
  'traffic.cpp',
  'unequal.cpp',
  '../faults/link.cpp',
  dependencies: test_support_dep,
  override_options: unoptimised,
)
in_namespace = find_program('../faults/in-namespace.sh')
rails_options = {'depends': plugins, 'is_parallel': false, 'timeout': 300}

test(
  'rails of tcp',
  in_namespace,
  args: [rails_exe, '--source-file=*links.cpp'],
  suite: ['rails', 'namespaces'],
  kwargs: rails_options,
)

if have_softnic
  foreach name, run : {
    'striping over four cards': ['four.toml', 'striping'],
    'failover among four cards': ['four.toml', 'failover'],
    'unequal cards': ['unequal.toml', 'unequal'],
    'a second card that cannot reach the GPU': ['gpu.toml', 'gpu'],
    'cards behind a small MTU': ['narrow.toml', 'narrow'],
  }
    test(
      name,
      softnic_exe,
      args: ['--gpu', '--host', files(run[0]), '--', rails_exe, '--source-file=*@0@.cpp'.format(run[1])],
      suite: ['rails', 'softnic'],
      kwargs: rails_options,
    )
  endforeach
  test(
    'rails without a control socket',
    in_namespace,
    args: [softnic_exe, '--host', files('roce.toml'), '--', rails_exe, '--source-file=*control_socket.cpp'],
    suite: ['rails', 'softnic', 'namespaces'],
    kwargs: rails_options,
  )
endif
