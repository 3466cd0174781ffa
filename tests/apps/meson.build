test(
  'apps-arithmetic',
  executable(
    'apps-arithmetic',
    'arithmetic.cpp',
    heddle_app_arithmetic,
    include_directories: [heddle_app_include, public_include],
    dependencies: test_main_dep,
  ),
  suite: 'apps',
)

test(
  'apps-compare-views',
  executable(
    'apps-compare-views',
    'compare_views.cpp',
    heddle_app_views,
    include_directories: heddle_app_include,
    dependencies: [heddle_dep, fmt_dep, test_main_dep],
    override_options: unoptimised,
  ),
  suite: 'apps',
)

test(
  'apps-waiter',
  executable(
    'apps-waiter',
    'waiter.cpp',
    '../../apps/heddle/measure/waiter.cpp',
    include_directories: heddle_app_include,
    dependencies: [heddle_dep, threads_dep, test_main_dep],
  ),
  suite: 'apps',
)

faulty_plugin = shared_module(
  'heddle-faulty',
  'faulty_plugin.c',
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  include_directories: public_include,
  dependencies: dl_dep,
)
rogue_client = executable('rogue-client', 'rogue_client.cpp', dependencies: heddle_dep)

apps_env = {
  'HEDDLE_TEST_COMMAND': heddle_exe.full_path(),
  'HEDDLE_TEST_FAULTY': faulty_plugin.full_path(),
  'HEDDLE_TEST_ROGUE': rogue_client.full_path(),
}
foreach plugin : plugins
  if plugin.name() == 'heddle-ofi'
    apps_env += {'HEDDLE_TEST_INNER': plugin.full_path()}
  endif
endforeach
apps_options = {
  'env': apps_env,
  'depends': [heddle_exe, faulty_plugin, rogue_client, plugins],
  'is_parallel': false,
  'timeout': 300,
}

# Each is a script and its arguments.
on_loopback = {
  'usage': ['usage.sh'],
  'config': ['config.sh'],
  'config-upgrade': ['config-upgrade.sh'],
  'compare-output': ['compare-output.sh'],
  'compare-baseline': ['compare-baseline.sh'],
  'measure-shm': ['measure.sh', 'shm', 'rings', 'false'],
  'shapes': ['shapes.sh'],
  'serve': ['serve.sh'],
  'output': ['output.sh'],
  'inherited': ['inherited.sh'],
  'H9-buffers-shm': ['buffers.sh', 'shm'],
  'measure-tcp': ['measure.sh', 'tcp', 'stream', 'false'],
  'T1-tcp': ['client-size.sh', 'tcp'],
  'H9-buffers-tcp': ['buffers.sh', 'tcp'],
  'lengths': ['lengths.sh'],
  'deaths': ['deaths.sh'],
  'secret': ['secret.sh'],
}
on_softnic = {}
if have_ofi
  on_loopback += {
    'measure-ofi': ['measure.sh', 'ofi:tcp', 'msg', 'false'],
    'errors': ['errors.sh'],
    'faults': ['faults.sh'],
  }
endif
# A sanitizer cannot run under a limit on the address space.
if get_option('b_sanitize') == 'none'
  on_loopback += {'large-input': ['large-input.sh']}
endif
if pmix_dep.found()
  on_loopback += {'ranks': ['ranks.sh']}
endif
if have_softnic
  on_softnic += {
    'H9-buffers-verbs': ['buffers.sh', 'verbs'],
    'buffers-limits': ['buffers-limits.sh'],
  }
  foreach path : ['mlx5', 'generic']
    on_softnic += {
      'measure-' + path: ['measure.sh', 'verbs', path, 'true', '--set', 'verbs.path=' + path],
      'T5-' + path: ['relaxed.sh', path],
      'T1-' + path: ['client-size.sh', 'verbs', path],
    }
  endforeach
endif
if have_softnic and have_ofi
  on_softnic += {'providers': ['providers.sh'], 'compare': ['compare.sh'], 'compare-remote': ['compare-remote.sh']}
endif

# These depend on no timing, and so need not run alone.
untimed = ['usage', 'config', 'config-upgrade', 'compare-output', 'large-input']

here = meson.current_source_dir()
foreach name, words : on_loopback + on_softnic
  command = []
  foreach word : words
    command += word.endswith('.sh') ? here / word : word
  endforeach
  if name in on_softnic and name.contains('buffers')
    command = [softnic_exe, '--', command]
    test('apps-' + name, needs_userfaultfd, args: command, suite: ['apps', 'softnic'], kwargs: apps_options)
  elif name in on_softnic
    test('apps-' + name, softnic_exe, args: ['--', command], suite: ['apps', 'softnic'], kwargs: apps_options)
  else
    suites = name in ['shapes', 'serve'] ? ['apps', 'threads'] : 'apps'
    options = apps_options + (name in untimed ? {'is_parallel': true, 'priority': long_test} : {})
    test('apps-' + name, find_program('bash'), args: command, suite: suites, kwargs: options)
  endif
endforeach
foreach provider : have_softnic ? ['tcp', 'verbs'] : []
  command = ['--gpu', '--', here / 'gpu.sh', provider]
  test('apps-gpu-' + provider, softnic_exe, args: command, suite: ['apps', 'softnic'], kwargs: apps_options)
endforeach
if have_ofi
  test(
    'apps-two-hosts',
    find_program('../faults/in-namespace.sh'),
    args: here / 'two-hosts.sh',
    suite: ['apps', 'namespaces'],
    kwargs: apps_options,
  )
endif
if have_verbs
  test('apps-T1-softroce', softroce_vm, args: here / 'softroce.sh', suite: ['apps', 'softroce'], kwargs: apps_options)
endif

subdir('hosts')
