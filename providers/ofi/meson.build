# Clang mangles the function behind fmt 9's format_to_n otherwise than the GCC that built the system's copy.
needs_own_fmt = cpp.get_id() == 'clang' and fmt_dep.version().version_compare('<10')

ofi_plugin = shared_module(
  'heddle-ofi',
  'address.cpp',
  'address_vector.cpp',
  'catalog.cpp',
  'completion_queues.cpp',
  'descriptors.cpp',
  'domain.cpp',
  'limits.cpp',
  'msg.cpp',
  'plugin.cpp',
  'rdm.cpp',
  'receiver.cpp',
  'sender.cpp',
  'start_up.cpp',
  'transport.cpp',
  'variants.cpp',
  cpp_args: [hot_args, needs_own_fmt ? '-DFMT_HEADER_ONLY' : []],
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, common_include],
  dependencies: [dl_dep, fabric_dep, fmt_dep, threads_dep],
  kwargs: plugin_options,
)
plugins += ofi_plugin
