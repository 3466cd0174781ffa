tcp_include = [include_directories('.'), common_include]
# The fuzzer has these built with its own options.
tcp_parser_sources = files('connection.cpp', 'input.cpp', 'output.cpp', 'registry.cpp')
tcp_plugin = shared_module(
  'heddle-tcp',
  tcp_parser_sources,
  'liveness.cpp',
  'plugin.cpp',
  'socket_set.cpp',
  'transport.cpp',
  cpp_args: [hot_args, '-DBOOST_DISABLE_ASSERTS'],
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, common_include],
  dependencies: boost_dep,
  kwargs: plugin_options,
)
plugins += tcp_plugin
