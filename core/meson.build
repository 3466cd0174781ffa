core_sources = files(
  'src/api/context.cpp',
  'src/api/endpoint.cpp',
  'src/api/expected_peer.cpp',
  'src/api/key.cpp',
  'src/api/listener.cpp',
  'src/api/mailbox.cpp',
  'src/api/memory.cpp',
  'src/api/message.cpp',
  'src/api/operation.cpp',
  'src/api/promise.cpp',
  'src/api/region.cpp',
  'src/api/task.cpp',
  'src/api/worker.cpp',
  'src/base/address.cpp',
  'src/base/failure.cpp',
  'src/base/log.cpp',
  'src/base/setup_thread.cpp',
  'src/base/socket.cpp',
  'src/base/standard_streams.cpp',
  'src/base/status.cpp',
  'src/base/thread.cpp',
  'src/base/tls.cpp',
  'src/bond/bond.cpp',
  'src/bond/bonded_lane.cpp',
  'src/bond/bonded_messages.cpp',
  'src/bond/bonded_work.cpp',
  'src/bond/bonds.cpp',
  'src/bond/calls.cpp',
  'src/bond/exports.cpp',
  'src/bond/health.cpp',
  'src/bond/lane_set.cpp',
  'src/bond/shared_notes.cpp',
  'src/context/environment.cpp',
  'src/link/lane.cpp',
  'src/link/link.cpp',
  'src/link/outbox.cpp',
  'src/link/stream.cpp',
  'src/match/matcher.cpp',
  'src/match/message_store.cpp',
  'src/match/unexpected_queue.cpp',
  'src/memory/address_map.cpp',
  'src/memory/arenas.cpp',
  'src/memory/buffer.cpp',
  'src/memory/cache.cpp',
  'src/memory/cache_budget.cpp',
  'src/memory/context_memory.cpp',
  'src/memory/monitor.cpp',
  'src/memory/pool.cpp',
  'src/memory/record_heap.cpp',
  'src/memory/segment.cpp',
  'src/memory/stale_ranges.cpp',
  'src/peer/channel.cpp',
  'src/peer/poller.cpp',
  'src/plugin/catalog.cpp',
  'src/plugin/inspection.cpp',
  'src/plugin/loader.cpp',
  'src/plugin/own_settings.cpp',
  'src/plugin/routes.cpp',
  'src/protocol/atomics.cpp',
  'src/protocol/backlog.cpp',
  'src/protocol/batches.cpp',
  'src/protocol/exposure.cpp',
  'src/protocol/flushes.cpp',
  'src/protocol/grants.cpp',
  'src/protocol/handlers.cpp',
  'src/protocol/ordering.cpp',
  'src/protocol/protocol.cpp',
  'src/protocol/rendezvous_receiver.cpp',
  'src/protocol/rendezvous_sender.cpp',
  'src/protocol/revocations.cpp',
  'src/protocol/sends.cpp',
  'src/protocol/target.cpp',
  'src/protocol/transfers.cpp',
  'src/protocol/window_closer.cpp',
  'src/rail/rail.cpp',
  'src/rail/rail_memory.cpp',
  'src/rail/staging_pool.cpp',
  'src/redial/peer.cpp',
  'src/redial/peer_state.cpp',
  'src/redial/redialler.cpp',
  'src/rail/transport.cpp',
  'src/request/completions.cpp',
  'src/request/fence.cpp',
  'src/request/inbox.cpp',
  'src/request/meter.cpp',
  'src/request/pool.cpp',
  'src/request/promises.cpp',
  'src/request/reactor.cpp',
  'src/wire/frame.cpp',
  'src/worker/engine.cpp',
  'src/worker/shutdown.cpp',
  'src/worker/sleeper.cpp',
)

# Settings and connecting are on no hot path.
setup_sources = files(
  'src/config/document.cpp',
  'src/config/file.cpp',
  'src/config/lookalikes.cpp',
  'src/config/outline.cpp',
  'src/config/secret.cpp',
  'src/config/settings.cpp',
  'src/config/table.cpp',
  'src/config/unquoted.cpp',
  'src/config/values.cpp',
  'src/connection/acceptor.cpp',
  'src/connection/bond_monitor.cpp',
  'src/connection/byte_stream.cpp',
  'src/connection/control_socket.cpp',
  'src/connection/dial_race.cpp',
  'src/connection/dialler.cpp',
  'src/connection/handshake.cpp',
  'src/connection/interface.cpp',
  'src/connection/lane_dialler.cpp',
  'src/connection/lane_opener.cpp',
  'src/connection/lane_responder.cpp',
  'src/connection/lane_socket.cpp',
  'src/connection/lobby.cpp',
  'src/connection/loss_detector.cpp',
  'src/connection/preparation.cpp',
  'src/connection/rail_plan.cpp',
  'src/connection/responder.cpp',
  'src/connection/route_cache.cpp',
  'src/connection/session.cpp',
  'src/connection/setup_queue.cpp',
)
core_include = [include_directories('src'), common_include]
core_deps = [
  boost_dep,
  fmt_dep,
  dependency('openssl', version: '>=3.0', include_type: 'system'),
  dependency('spdlog', include_type: 'system'),
  dependency('tomlplusplus', include_type: 'system'),
  threads_dep,
  dl_dep,
]

# Each source is a unit of its own, so the hot paths are inline in headers, or lie within one source.
core_options = library_options
core_pch = meson.current_source_dir() / 'pch/core.hpp'
core_args = ['-DBOOST_DISABLE_ASSERTS', hot_args]
# The C API and the call layer are thin, and spend their time on the same templates, so they follow the option `unity`.
subdir('src/c')
subdir('src/packet')
subdir('src/rpc')

version_arg = '-DHEDDLE_VERSION="@0@"'.format(meson.project_version())
# It follows the option `unity` too.
core_setup = static_library(
  'heddle-setup',
  setup_sources,
  include_directories: [public_include, core_include],
  cpp_args: [version_arg, '-DBOOST_DISABLE_ASSERTS', fuzz_args],
  dependencies: core_deps,
  override_options: ['cpp_std=c++20'],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

# It rises with each break of the binary interface, as do exports.map's version and the Debian package's name.
soversion = '1'
core_map = meson.current_source_dir() / 'exports.map'
libheddle = shared_library(
  'heddle',
  core_sources,
  link_whole: [c_api, call_layer, core_setup, packet_queues],
  soversion: soversion,
  include_directories: [public_include, core_include],
  cpp_args: [version_arg, core_args, fuzz_args],
  dependencies: core_deps,
  # The unmap monitor's thread never ends, so its code must stay.
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions', '-Wl,--version-script=' + core_map],
  # A parent that builds only its own program gets the plugins too.
  link_depends: [core_map, meson.is_subproject() ? plugins : []],
  override_options: core_options,
  cpp_pch: core_pch,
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
