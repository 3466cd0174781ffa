# Threaded cases that otherwise run only on Soft-RoCE, or among many that have one thread.
if have_softnic
  test(
    'threads that share a registration cache',
    needs_userfaultfd,
    # Without its quarantine, ASan's allocator unmaps large blocks, as M2 expects.
    args: [
      softnic_exe, '--doorbells=poll', '--',
      'bash', '-c', 'ASAN_OPTIONS+=:quarantine_size_mb=0 exec "$@"', '-',
      memory_exe, '--test-case=M2*,*serves every worker*',
    ],
    env: {'HEDDLE_PROVIDER': 'verbs'},
    depends: plugins,
    suite: 'threads',
    is_parallel: false,
    timeout: 120,
  )
endif

if get_option('b_sanitize') == 'thread'
  test(
    'threads in the conformance suite',
    conformance_exe,
    args: '--source-file=*asio.cpp,*atomics.cpp,*service.cpp',
    env: {'HEDDLE_PROVIDER': 'tcp'},
    depends: plugins,
    suite: 'threads',
    is_parallel: false,
    timeout: 120,
  )
endif
