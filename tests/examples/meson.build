blockstore_tests = executable(
  'blockstore-tests',
  'blockstore.cpp',
  link_with: blockstore_client,
  include_directories: blockstore_include,
  cpp_args: '-DHEDDLE_BLOCKSTORE="@0@"'.format(blockstore_exe.full_path()),
  dependencies: [heddle_dep, test_main_dep],
  override_options: unoptimised,
)

nbdkit_modules = []
if nbdkit_dep.found()
  nbdkit_modules = [nbdkit_plugin, shared_module('tripwire', 'tripwire.cpp', dependencies: nbdkit_dep)]
endif

# Each provider, and what must come before a command that uses it.
example_rigs = {'shm': [], 'tcp': []}
if have_ofi
  example_rigs += {'ofi:tcp': []}
endif
if have_softnic
  example_rigs += {'verbs': [softnic_exe, '--']}
endif
foreach provider, rig : example_rigs
  commands = {
    'blockstore commands': [files('blockstore.sh'), blockstore_exe, provider],
    'blockstore faults': [blockstore_tests],
  }
  # Open MPI needs PMIx.
  if pmix_dep.found()
    commands += {'MPI all-to-all': [files('mpi.sh'), mpi_dep.found() ? mpi_example : 'absent', provider]}
  endif
  # A sanitizer's runtime would have to be linked into nbdkit.
  if get_option('b_sanitize') == 'none'
    commands += {'fio and qemu-img through nbdkit': [files('nbdkit.sh'), blockstore_exe, provider, nbdkit_modules]}
  endif
  foreach name, command : commands
    if provider == 'ofi:tcp' and not name.contains('nbdkit')
      continue
    endif
    test(
      '@0@ on @1@'.format(name, provider.replace(':', ' ')),
      find_program('env'),
      args: [rig, command],
      env: apps_env + {'HEDDLE_PROVIDER': provider},
      depends: [blockstore_exe, heddle_exe, plugins],
      suite: 'examples',
      is_parallel: false,
      timeout: 200,
    )
  endforeach
endforeach
if have_softnic
  test(
    'the manual on testing a service',
    find_program('manual.sh'),
    args: [blockstore_exe, softnic_exe],
    depends: plugins,
    suite: ['examples', 'softnic'],
    is_parallel: false,
    timeout: 200,
  )
endif

tutorial_programs = []
foreach name : ['server', 'client']
  source = custom_target(
    'tutorial-@0@.cpp'.format(name),
    input: ['tutorial.awk', '../../docs/tutorial.md'],
    output: 'tutorial-@0@.cpp'.format(name),
    command: [find_program('awk'), '-v', 'name=@0@.cpp'.format(name), '-f', '@INPUT@'],
    capture: true,
  )
  tutorial_programs += executable('tutorial-' + name, source, dependencies: heddle_dep)
endforeach
test(
  'the tutorial',
  find_program('tutorial.sh'),
  args: tutorial_programs,
  env: apps_env + {'HEDDLE_PROVIDER': 'tcp'},
  depends: plugins,
  suite: ['examples', 'loopback'],
  timeout: 120,
)

test(
  'the ping-pong examples',
  find_program('pingpong.sh'),
  args: [pingpong_examples, 'shm', 'tcp'],
  depends: plugins,
  suite: ['examples', 'loopback'],
  timeout: 120,
)

# A sanitizer's runtime would have to be linked into the plugin too.
if get_option('b_sanitize') == 'none'
  test(
    'the example provider',
    find_program('provider.sh'),
    args: [
      meson.global_build_root(),
      get_option('prefix') / get_option('bindir'),
      get_option('prefix') / get_option('libdir'),
    ],
    depends: [heddle_exe, conformance_exe, plugins, have_softnic ? softnic_exe : []],
    suite: ['examples', 'conformance', 'loopback'],
    priority: long_test,
    timeout: 600,
  )
endif
