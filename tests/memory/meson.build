memory_exe = executable(
  'memory-test',
  'caching.cpp',
  'errors.cpp',
  'forking.cpp',
  'hot_path.cpp',
  'limits.cpp',
  'paging.cpp',
  'rig.cpp',
  'stale.cpp',
  dependencies: [test_support_dep, dl_dep],
)

# Name, the device's on-demand paging, what that lacks, and which tests.
foreach run : [
  ['the cache, pools and T5', 'none', 'send, write, read', '--source-file-exclude=*limits.cpp,*stale.cpp'],
  ['H4, with a full mask', 'full', '', '--source-file=*paging.cpp,*errors.cpp'],
  ['H4, with an empty mask', 'empty', 'send, write, read', '--test-case=H4*'],
  ['H4, without read', 'send,recv,write,atomic,srq_recv', 'read', '--test-case=H4*'],
  ['H4, without write', 'send,recv,read,atomic,srq_recv', 'write', '--test-case=H4*'],
]
  test(
    'memory on the software NIC, ' + run[0],
    needs_userfaultfd,
    args: [softnic_exe, '--odp=' + run[1], '--', memory_exe, run[3]],
    env: {'HEDDLE_PROVIDER': 'verbs', 'HEDDLE_TEST_UNPAGED': run[2]},
    depends: plugins,
    suite: ['memory', 'softnic'],
    is_parallel: false,
    timeout: 120,
  )
endforeach

foreach provider : ['shm', 'tcp'] + (have_ofi ? ['ofi:tcp'] : [])
  test(
    'memory on @0@, bad buffers'.format(provider.replace(':', ' ')),
    memory_exe,
    args: '--test-case=a buffer that is unmapped*,a mapping that reaches*,allocate and register*',
    # The buffer of an eager message's receive is not checked.
    env: {'HEDDLE_PROVIDER': provider, 'HEDDLE_PROTOCOL_RENDEZVOUS_THRESHOLD': '96K'},
    depends: plugins,
    suite: ['memory', 'loopback'],
    is_parallel: false,
  )
endforeach

test(
  'memory on shm, the hot path',
  memory_exe,
  args: '--source-file=*hot_path.cpp',
  env: {'HEDDLE_PROVIDER': 'shm'},
  depends: plugins,
  suite: ['memory', 'loopback'],
)

foreach provider : have_ofi ? ['verbs', 'ofi:verbs'] : ['verbs']
  test(
    'memory on Soft-RoCE, ' + provider.replace(':', ' '),
    softroce_vm,
    args: [files('softroce.sh'), memory_exe, provider],
    depends: plugins,
    suite: ['memory', 'softroce'],
    is_parallel: false,
    timeout: 600,
  )
endforeach

test(
  'conformance on verbs, paged on demand and with relaxed ordering',
  softnic_exe,
  args: ['--odp=full', '--', conformance_exe],
  env: {'HEDDLE_PROVIDER': 'verbs', 'HEDDLE_MEMORY_ODP': 'on', 'HEDDLE_MEMORY_RELAXED_ORDERING': 'true'},
  depends: plugins,
  suite: ['conformance', 'softnic'],
  priority: longest_test,
  timeout: 600,
)
