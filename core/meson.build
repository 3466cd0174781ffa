core_sources = files(
  'src/base/failure.cpp',
  'src/base/log.cpp',
  'src/base/socket.cpp',
  'src/base/standard_streams.cpp',
  'src/base/status.cpp',
  'src/base/thread.cpp',
  'src/config/document.cpp',
  'src/config/file.cpp',
  'src/config/lookalikes.cpp',
  'src/config/outline.cpp',
  'src/config/settings.cpp',
  'src/config/table.cpp',
  'src/config/unquoted.cpp',
  'src/config/values.cpp',
  'src/connection/acceptor.cpp',
  'src/connection/address.cpp',
  'src/connection/control_socket.cpp',
  'src/connection/dialler.cpp',
  'src/connection/frame.cpp',
  'src/connection/handshake.cpp',
  'src/connection/lobby.cpp',
  'src/connection/loss_detector.cpp',
  'src/connection/responder.cpp',
  'src/connection/session.cpp',
  'src/memory/address_map.cpp',
  'src/memory/arenas.cpp',
  'src/memory/cache.cpp',
  'src/memory/cache_budget.cpp',
  'src/memory/context_memory.cpp',
  'src/memory/exposure.cpp',
  'src/memory/key.cpp',
  'src/memory/monitor.cpp',
  'src/memory/pool.cpp',
  'src/memory/record_heap.cpp',
  'src/memory/segment.cpp',
  'src/memory/staging.cpp',
  'src/memory/stale_ranges.cpp',
  'src/memory/transport_memory.cpp',
  'src/plugin/catalog.cpp',
  'src/plugin/environment.cpp',
  'src/plugin/inspection.cpp',
  'src/plugin/loader.cpp',
  'src/plugin/own_settings.cpp',
  'src/protocol/atomics.cpp',
  'src/protocol/batch.cpp',
  'src/protocol/channel.cpp',
  'src/protocol/fence.cpp',
  'src/protocol/handlers.cpp',
  'src/protocol/inbound.cpp',
  'src/protocol/matcher.cpp',
  'src/protocol/one_sided.cpp',
  'src/protocol/ordering.cpp',
  'src/protocol/outbound.cpp',
  'src/protocol/payload.cpp',
  'src/protocol/store.cpp',
  'src/protocol/tagged.cpp',
  'src/worker/deadlines.cpp',
  'src/worker/endpoint.cpp',
  'src/worker/engine.cpp',
  'src/worker/inbox.cpp',
  'src/worker/meter.cpp',
  'src/worker/operation.cpp',
  'src/worker/progress.cpp',
  'src/worker/reactor.cpp',
  'src/worker/shutdown.cpp',
  'src/worker/sleep.cpp',
  'src/worker/transport.cpp',
  'src/worker/worker.cpp',
)

core_include = [include_directories('src'), common_include]
boost_dep = dependency('boost', include_type: 'system')
core_deps = [
  boost_dep,
  fmt_dep,
  dependency('spdlog', include_type: 'system'),
  dependency('tomlplusplus', include_type: 'system'),
  threads_dep,
  dl_dep,
]

subdir('src/c')
subdir('src/packet')

# It rises with each break of the binary interface, as do exports.map's version and the Debian package's name.
soversion = '1'
core_map = meson.current_source_dir() / 'exports.map'
libheddle = shared_library(
  'heddle',
  core_sources,
  link_whole: [c_api, packet_queues],
  soversion: soversion,
  include_directories: [public_include, core_include],
  cpp_args: ['-DHEDDLE_VERSION="@0@"'.format(meson.project_version()), '-DBOOST_DISABLE_ASSERTS', fuzz_args, hot_args],
  dependencies: core_deps,
  # The unmap monitor's thread never ends, so its code must stay.
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions', '-Wl,--version-script=' + core_map],
  # A parent that builds only its own program gets the plugins too.
  link_depends: [core_map, meson.is_subproject() ? plugins : []],
  override_options: library_options,
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
)
install_subdir('include/heddle', install_dir: get_option('includedir'))

# Beside the library, and never installed: it tells the loader to look for plugins in the build tree too.
configure_file(output: 'heddle-build-tree', configuration: configuration_data())

heddle_dep = declare_dependency(
  link_with: libheddle,
  include_directories: public_include,
  variables: {'plugindir': get_option('prefix') / plugin_dir},
)
meson.override_dependency('heddle', heddle_dep)
