doctest_dep = dependency('doctest', include_type: 'system')
if host_machine.cpu_family() != 'x86_64'
  # There doctest calls an unqualified raise, which the core's own would hide.
  doctest_dep = declare_dependency(dependencies: doctest_dep, compile_args: '-DDOCTEST_BREAK_INTO_DEBUGGER=__builtin_trap')
endif
test_main_dep = declare_dependency(
  link_whole: static_library('test-main', 'support/main.cpp', dependencies: doctest_dep),
  dependencies: doctest_dep,
  include_directories: include_directories('.'),
)
test_support_dep = declare_dependency(
  link_with: static_library(
    'test-support',
    'support/address_reuse.cpp',
    'support/buffer.cpp',
    'support/device_bytes.cpp',
    'support/processes.cpp',
    dependencies: [doctest_dep, heddle_dep, dl_dep, threads_dep],
    # It fills and checks every byte of every test.
    override_options: ['optimization=2'],
  ),
  dependencies: [test_main_dep, heddle_dep, dl_dep, threads_dep],
)

# For the programs that take longer to optimise than to run.
unoptimised = ['optimization=0']

# Priorities. Meson lets all other tests end before one that runs alone, so the long parallel ones go first, together.
longest_test = 2
long_test = 1

needs_userfaultfd = executable('needs-userfaultfd', 'support/needs_userfaultfd.cpp')

compilers_env = {'CC': ' '.join(meson.get_compiler('c').cmd_array()), 'CXX': ' '.join(cpp.cmd_array())}

subdir('rigs')
subdir('unit')
subdir('conformance')
subdir('rpc')
subdir('shm')
subdir('tcp')
subdir('rails')
subdir('gpu')
subdir('security')
subdir('fuzz')
subdir('c')
subdir('baselines')
if have_softnic
  subdir('memory')
endif
if have_softnic
  subdir('softnic')
  subdir('verbs')
  subdir('packets')
endif
if have_ofi
  subdir('api')
  subdir('faults')
  subdir('ofi')
  subdir('fabric')
endif
if get_option('b_sanitize') != 'none'
  subdir('sanitizers')
endif
if build_apps
  subdir('apps')
  subdir('examples')
  subdir('install')
endif
if have_ofi and build_apps
  subdir('mpi')
endif
