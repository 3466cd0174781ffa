verbs_include = [include_directories('.'), common_include]
have_mlx5_path = host_machine.cpu_family() in ['x86_64', 'aarch64']

verbs_sources = files(
  'address.cpp',
  'assumptions/assumptions.cpp',
  'assumptions/completions.cpp',
  'assumptions/errors.cpp',
  'assumptions/ports.cpp',
  'assumptions/regions.cpp',
  'assumptions/rig.cpp',
  'assumptions/rings.cpp',
  'assumptions/windows.cpp',
  'choice.cpp',
  'connection.cpp',
  'current_route.cpp',
  'device.cpp',
  'device_range.cpp',
  'examination.cpp',
  'failure.cpp',
  'fault.cpp',
  'generic_path.cpp',
  'gid.cpp',
  'inspection.cpp',
  'location.cpp',
  'memory_windows.cpp',
  'options.cpp',
  'ordering.cpp',
  'packets/extension.cpp',
  'packets/flow.cpp',
  'packets/link.cpp',
  'packets/port.cpp',
  'plugin.cpp',
  'prefetch.cpp',
  'queue_memory.cpp',
  'queue_pair.cpp',
  'queue_sizes.cpp',
  'queues.cpp',
  'receive_buffers.cpp',
  'routes.cpp',
  'self_test.cpp',
  'send_window.cpp',
  'survey.cpp',
  'transport.cpp',
  'unforked_pages.cpp',
  'waiter.cpp',
)
if have_mlx5_path
  verbs_sources += files('mlx5/path.cpp', 'mlx5/takeover.cpp')
else
  verbs_sources += files('mlx5/absent.cpp')
endif

# A library of its own, so that unit tests can link its parts.
verbs_parts = static_library(
  'verbs-parts',
  verbs_sources,
  cpp_args: hot_args,
  include_directories: [public_include, common_include],
  dependencies: [dl_dep, fmt_dep, ibverbs_dep, mlx5_dep, threads_dep],
  gnu_symbol_visibility: 'hidden',
  override_options: library_options,
  pic: true,
)

verbs_plugin = shared_module(
  'heddle-verbs',
  link_whole: verbs_parts,
  gnu_symbol_visibility: 'hidden',
  kwargs: plugin_options,
)
plugins += verbs_plugin
