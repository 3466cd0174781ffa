installed_providers = ['shm'] + (have_ofi ? ['ofi:tcp'] : []) + (have_softnic ? ['verbs'] : [])
foreach provider : installed_providers
  test(
    'moved-tree-' + provider.split(':')[0],
    find_program('moved-tree.sh'),
    args: [meson.global_build_root(), get_option('prefix') / get_option('bindir'), provider],
    depends: [heddle_exe, plugins, have_softnic ? softnic_exe : []],
    suite: 'install',
    is_parallel: false,
    timeout: 120,
  )
endforeach
