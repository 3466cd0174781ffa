cuda_map = meson.project_source_root() / 'domains/exports.map'
cuda_plugin = shared_module(
  'heddle-cuda',
  'copy_queue.cpp',
  'dmabuf.cpp',
  'driver.cpp',
  'gpu.cpp',
  'memory.cpp',
  'plugin.cpp',
  gnu_symbol_visibility: 'hidden',
  include_directories: [public_include, common_include],
  dependencies: [dl_dep, fmt_dep, threads_dep],
  kwargs: plugin_options + {'link_args': '-Wl,--version-script=' + cuda_map, 'link_depends': cuda_map},
)
plugins += cuda_plugin
