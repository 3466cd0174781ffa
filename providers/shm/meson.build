shm_include = [include_directories('.'), common_include]
shm_plugin = shared_module(
  'heddle-shm',
  'connection.cpp',
  'copier.cpp',
  'cross_memory.cpp',
  'doorbell.cpp',
  'peer_socket.cpp',
  'plugin.cpp',
  'reads.cpp',
  'registry.cpp',
  'ring_writer.cpp',
  'system.cpp',
  'transport.cpp',
  'windows.cpp',
  'writes.cpp',
  cpp_args: hot_args,
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, common_include],
  dependencies: fmt_dep,
  kwargs: plugin_options,
)
plugins += shm_plugin
