if have_softnic and have_mlx5_path
  post_cost_exe = executable('post-cost', 'post_cost.cpp', dependencies: heddle_dep)

  if get_option('optimization') in ['2', '3'] and get_option('b_sanitize') == 'none' and not get_option('b_coverage')
    test(
      'instructions to post',
      find_program('count-instructions.sh'),
      args: [softnic_exe, post_cost_exe],
      depends: plugins,
      suite: 'bench',
      is_parallel: false,
      timeout: 300,
    )
  else
    # Not a failure even in CI, since no rig is missing: the count would mean nothing.
    skip = 'echo "SKIP: instructions are counted in optimised builds without instrumentation"; exit 77'
    test('instructions to post', find_program('sh'), args: ['-c', skip], suite: 'bench')
  endif
endif
