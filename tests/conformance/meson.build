conformance_side = static_library(
  'conformance-side',
  'side.cpp',
  include_directories: '..',
  dependencies: [doctest_dep, heddle_dep],
)
conformance_exe = executable(
  'conformance',
  'active.cpp',
  'asio.cpp',
  'atomics.cpp',
  'claims.cpp',
  'closing.cpp',
  'crowds.cpp',
  'deadlines.cpp',
  'failure.cpp',
  'flow.cpp',
  'footprint.cpp',
  'giving_up.cpp',
  'immediate.cpp',
  'keys.cpp',
  'lists.cpp',
  'lost.cpp',
  'matching.cpp',
  'memory.cpp',
  'opening.cpp',
  'ordering.cpp',
  'ordering_moves.cpp',
  'revoke.cpp',
  'service.cpp',
  'serving.cpp',
  'sizes.cpp',
  'sleeping.cpp',
  link_with: conformance_side,
  dependencies: [test_support_dep, boost_dep],
)
# What tests/conformance/run builds.
alias_target('conformance-suite', conformance_exe, plugins)

# Or ofi_rxm clears 64 MiB of buffers for each worker. The plain runs on RDM keep its default.
few_rxm_buffers = {'FI_OFI_RXM_MSG_RX_SIZE': '128'}

early_stripes = {'HEDDLE_RAILS_STRIPE_THRESHOLD': '16KiB'}

# Name, suite, what runs it (nothing, on plain loopback), and its settings.
rigs = [
  ['shm', 'loopback', [], {'HEDDLE_PROVIDER': 'shm'}],
  ['tcp', 'loopback', [], {'HEDDLE_PROVIDER': 'tcp'}],
  ['tcp, encrypted', 'loopback', [], {'HEDDLE_PROVIDER': 'tcp', 'HEDDLE_SECURITY_SECRET': 'the secret of these tests'}],
  ['tcp on two rails', 'loopback', [], early_stripes + {'HEDDLE_PROVIDER': 'tcp', 'HEDDLE_TCP_INTERFACES': '127.0.0.1,127.0.0.2'}],
]
if have_ofi
  rigs += [
    ['ofi:tcp, connected', 'loopback', [], {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'msg'}],
    ['ofi:tcp, RDM', 'loopback', [], {'HEDDLE_PROVIDER': 'ofi:tcp', 'HEDDLE_OFI_ENDPOINT': 'rdm'}],
    ['ofi:verbs on Soft-RoCE', 'softroce', [softroce_vm], {'HEDDLE_PROVIDER': 'ofi:verbs'}],
  ]
endif
if have_verbs
  rigs += [['verbs on Soft-RoCE', 'softroce', [softroce_vm], {'HEDDLE_PROVIDER': 'verbs'}]]
endif
if have_softnic
  foreach paths : [['mlx5', 'mlx5'], ['generic', 'generic'], ['mlx5', 'generic']]
    rigs += [
      [
        'verbs @0@ to @1@'.format(paths[0], paths[1]),
        'softnic',
        [softnic_exe, '--'],
        {
          'HEDDLE_PROVIDER': 'verbs',
          'HEDDLE_TEST_CLIENT': 'verbs.path=' + paths[0],
          'HEDDLE_TEST_SERVER': 'verbs.path=' + paths[1],
        },
      ],
    ]
  endforeach
  four_cards = [softnic_exe, '--host', files('../rails/four.toml'), '--']
  rigs += [['verbs on two rails', 'softnic', four_cards, early_stripes + {'HEDDLE_PROVIDER': 'verbs'}]]
endif

foreach rig : rigs
  command = rig[2] + [conformance_exe]
  arguments = []
  foreach index : range(1, command.length())
    arguments += [command[index]]
  endforeach
  # These do not depend on the threshold. A guest, which is slow, repeats only what depends on it most.
  by_rendezvous = '--source-file-exclude=*asio.cpp,*atomics.cpp,*crowds.cpp,*footprint.cpp,*memory.cpp,*revoke.cpp,*serving.cpp'
  if rig[1] == 'softroce'
    by_rendezvous = '--source-file=*flow.cpp,*matching.cpp,*sizes.cpp'
  endif
  foreach suffix, threshold : {'': 'auto', ', all by rendezvous': '0'}
    is_variant = rig[1] != 'softroce' and (threshold == '0' or rig[0].endswith('mlx5 to generic'))
    buffers = is_variant or get_option('b_sanitize') != 'none' ? few_rxm_buffers : {}
    test(
      'conformance on ' + rig[0].replace(':', ' ') + suffix,
      command[0],
      args: arguments + (threshold == '0' ? [by_rendezvous] : []),
      env: rig[3] + buffers + {'HEDDLE_PROTOCOL_RENDEZVOUS_THRESHOLD': threshold},
      depends: plugins,
      suite: ['conformance', rig[1]] + (is_variant ? ['variants'] : []),
      # Two guests on two processors take longer together than in turn.
      is_parallel: rig[1] != 'softroce',
      priority: threshold == 'auto' and (rig[1] == 'softnic' or rig[0].endswith('RDM')) ? longest_test : long_test,
      timeout: 600,
    )
  endforeach
endforeach
