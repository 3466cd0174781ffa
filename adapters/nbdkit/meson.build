nbdkit_dep = dependency('nbdkit', version: '>=1.28', required: get_option('nbdkit'), include_type: 'system')
if nbdkit_dep.found()
  nbdkit_plugin = shared_module(
    'nbdkit-heddle-plugin',
    'client_thread.cpp',
    'plugin.cpp',
    name_prefix: '',
    include_directories: blockstore_include,
    cpp_args: '-DHEDDLE_VERSION="@0@"'.format(meson.project_version()),
    link_with: blockstore_client,
    dependencies: [heddle_dep, threads_dep, nbdkit_dep],
    gnu_symbol_visibility: 'hidden',
  )
endif
