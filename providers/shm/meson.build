shm_include = include_directories('.')
shm_parts_for_tests = files('line.cpp', 'peer_memory.cpp', 'system.cpp')
shm_plugin = shared_module(
  'heddle-shm',
  'bell.cpp',
  'connection.cpp',
  'copier.cpp',
  'line.cpp',
  'peer_memory.cpp',
  'plugin.cpp',
  'posting.cpp',
  'reading.cpp',
  'receiving.cpp',
  'registry.cpp',
  'system.cpp',
  'transport.cpp',
  'windows.cpp',
  cpp_args: hot_args,
  gnu_symbol_visibility: 'hidden',
  include_directories: public_include,
  dependencies: fmt_dep,
  kwargs: plugin_options,
)
plugins += shm_plugin
