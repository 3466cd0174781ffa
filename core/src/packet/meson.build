# A unit of its own, so that it cannot change what the compiler inlines on the messaging path.
packet_queues = static_library(
  'heddle-packet',
  'engine.cpp',
  'pool.cpp',
  'port.cpp',
  'queue.cpp',
  'rule_check.cpp',
  'rule_text.cpp',
  include_directories: [public_include, core_include],
  cpp_args: '-DBOOST_DISABLE_ASSERTS',
  dependencies: [boost_dep, fmt_dep],
  override_options: core_options,
  cpp_pch: core_pch,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
