tree = meson.global_build_root()
prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
install_options = {
  'depends': [heddle_exe, plugins, have_softnic ? [softnic_exe, softnic_library] : []],
  'env': compilers_env,
  'suite': 'install',
  'priority': long_test,
  'timeout': 120,
}

foreach provider : ['shm', 'tcp'] + (have_ofi ? ['ofi:tcp'] : []) + (have_softnic ? ['verbs'] : [])
  test('moved-tree-' + provider.split(':')[0], find_program('moved-tree.sh'), args: [tree, bindir, provider], kwargs: install_options)
endforeach

test('man-pages', find_program('man-pages.sh'), args: [tree, bindir, prefix / get_option('mandir')], kwargs: install_options)
foreach shell : ['bash', 'zsh']
  arguments = [tree, bindir, prefix / get_option('datadir'), shell]
  test('completion-' + shell, find_program('completion.sh'), args: arguments, kwargs: install_options)
endforeach

# Only so that the linter learns their flags.
foreach suffix : ['c', 'cpp']
  executable('consumer-' + suffix, 'consumer/consumer.' + suffix, dependencies: heddle_dep, build_by_default: false)
endforeach

# An ordinary program cannot link a sanitized library.
if get_option('b_sanitize') == 'none'
  foreach way, place : {'pkg-config': prefix / get_option('libdir'), 'cmake': prefix}
    test('consumer-' + way, find_program(way + '.sh'), args: [tree, place, meson.project_version()], kwargs: install_options)
  endforeach
endif
