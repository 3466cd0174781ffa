# Installed files find each other by relative paths, so that a tree works under any prefix and can be moved.
routes = {}
foreach ends : [['bindir', 'libdir'], ['libdir', 'includedir'], ['libdir', 'prefix']]
  from_parts = (get_option('prefix') / get_option(ends[0])).split('/')
  to_parts = (get_option('prefix') / get_option(ends[1])).split('/')
  shared_parts = 0
  foreach part : from_parts
    if shared_parts == to_parts.length() or part != to_parts[shared_parts]
      break
    endif
    shared_parts += 1
  endforeach
  steps = []
  foreach index : range(shared_parts, from_parts.length())
    steps += '..'
  endforeach
  foreach index : range(shared_parts, to_parts.length())
    steps += to_parts[index]
  endforeach
  routes += {' to '.join(ends): '/'.join(steps)}
endforeach

package_facts = {
  'VERSION': meson.project_version(),
  'SOVERSION': soversion,
  'MAJOR': meson.project_version().split('.')[0],
  'POINTER_SIZE': cpp.sizeof('void*'),
  'TO_INCLUDEDIR': routes['libdir to includedir'],
  'TO_PREFIX': routes['libdir to prefix'],
}

# Meson's own generators write absolute paths, and name private dependencies that a user need not have.
foreach file, folder : {
  'heddle.pc': 'pkgconfig',
  'heddle-config.cmake': 'cmake/heddle',
  'heddle-config-version.cmake': 'cmake/heddle',
}
  configure_file(input: file + '.in', output: file, configuration: package_facts, install_dir: get_option('libdir') / folder)
endforeach

commands = (build_apps ? ['heddle'] : []) + (have_softnic ? ['heddle-softnic'] : [])
install_man('man/heddle.7')
foreach command : commands
  install_man('man' / command + '.1')
  install_data('completion' / command + '.bash', rename: command, install_dir: get_option('datadir') / 'bash-completion/completions')
  install_data('completion' / command + '.zsh', rename: '_' + command, install_dir: get_option('datadir') / 'zsh/site-functions')
endforeach
