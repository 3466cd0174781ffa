verbs_include = [include_directories('.'), common_include]
have_mlx5_path = host_machine.cpu_family() in ['x86_64', 'aarch64']

verbs_sources = files(
  'connection.cpp',
  'device.cpp',
  'fault.cpp',
  'generic_path.cpp',
  'memory_windows.cpp',
  'packets/extension.cpp',
  'packets/flow.cpp',
  'packets/link.cpp',
  'packets/port.cpp',
  'plugin.cpp',
  'prefetch.cpp',
  'queue_memory.cpp',
  'queue_pair.cpp',
  'queues.cpp',
  'receive_buffers.cpp',
  'send_window.cpp',
  'transport.cpp',
  'unforked_pages.cpp',
  'waiter.cpp',
)
if have_mlx5_path
  verbs_sources += files('mlx5/path.cpp', 'mlx5/takeover.cpp')
else
  verbs_sources += files('mlx5/absent.cpp')
endif

verbs_options = {
  'include_directories': [public_include, common_include],
  'dependencies': [dl_dep, fmt_dep, ibverbs_dep, mlx5_dep, threads_dep],
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

# These are on no hot path, so they follow the option `unity`.
verbs_setup = static_library(
  'verbs-setup',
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
  'current_route.cpp',
  'device_range.cpp',
  'examination.cpp',
  'failure.cpp',
  'gid.cpp',
  'inspection.cpp',
  'location.cpp',
  'options.cpp',
  'ordering.cpp',
  'queue_sizes.cpp',
  'routes.cpp',
  'self_test.cpp',
  'survey.cpp',
  override_options: ['cpp_std=c++20'],
  kwargs: verbs_options,
)

# A library of its own, so that unit tests can link its parts.
verbs_parts = static_library(
  'verbs-parts',
  verbs_sources,
  cpp_args: hot_args,
  link_whole: verbs_setup,
  override_options: library_options,
  kwargs: verbs_options,
)

verbs_plugin = shared_module(
  'heddle-verbs',
  link_whole: verbs_parts,
  gnu_symbol_visibility: 'hidden',
  kwargs: plugin_options,
)
plugins += verbs_plugin
