# The tests of info and doctor.
odd_plugin = shared_module(
  'heddle-odd',
  '../doctor_plugin.c',
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  include_directories: public_include,
  dependencies: dl_dep,
)
doctor_env = apps_env + {'HEDDLE_TEST_ODD': odd_plugin.full_path(), 'HEDDLE_TEST_HAS_VERBS': have_verbs.to_string()}
doctor_env += {'HEDDLE_TEST_CUDA': cuda_plugin.full_path()}
foreach plugin : plugins
  if plugin.name() == 'heddle-shm'
    doctor_env += {'HEDDLE_TEST_SHM': plugin.full_path()}
  endif
endforeach
doctor_options = apps_options + {'env': doctor_env, 'depends': [heddle_exe, odd_plugin, plugins]}

described = {'steps': ['doctor-steps', files('../hosts.sh'), 'steps']}
described += {'options': ['perftest-options', files('../perftest-options.sh'), []]}
described += {'rails': ['rails', files('../rails.sh'), []]}
described += {'gpus': ['gpu-info', files('../gpu-info.sh'), []]}
if have_ofi
  foreach name : ['info', 'doctor']
    test('apps-' + name, find_program('bash'), args: files('..' / name + '.sh'), suite: 'apps', kwargs: doctor_options)
  endforeach
  described += {'H3': ['H3-refused-step', files('../hosts.sh'), 'H3'], 'path': ['H8-doctor-path', files('../doctor-path.sh'), []]}
endif
foreach case, name : {'H1': 'choice', 'H2': 'ports', 'H4': 'paging', 'H5': 'gids', 'H9': 'iommu'}
  described += {case: [case + '-' + name, files('../hosts.sh'), case]}
endforeach
foreach host, run : have_softnic ? described : {}
  test(
    'apps-' + run[0],
    softnic_exe,
    args: ['--host', files(host + '.toml'), '--', run[1], run[2]],
    suite: ['apps', 'softnic'],
    kwargs: doctor_options,
  )
endforeach

if have_softnic and have_mlx5_path
  assumptions_exe = executable(
    'apps-assumptions',
    '../assumptions.cpp',
    '../odd_card.cpp',
    cpp_args: '-DSOFTNIC_MANUAL="@0@"'.format(meson.project_source_root() / 'docs/softnic.md'),
    dependencies: [test_main_dep, heddle_dep, ibverbs_dep.partial_dependency(includes: true, compile_args: true), dl_dep],
    # So that the plugin calls the odd card's functions.
    export_dynamic: true,
    override_options: unoptimised,
  )
  test(
    'apps-assumptions',
    softnic_exe,
    args: ['--host', files('assumptions.toml'), '--', assumptions_exe],
    suite: ['apps', 'softnic'],
    kwargs: doctor_options,
  )
endif
