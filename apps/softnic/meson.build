softnic_include = [include_directories('.'), common_include]
softnic_dir = get_option('libdir') / 'heddle-softnic'
softnic_library_name = 'libheddle-softnic.so'
softnic_gpu_library_name = 'libheddle-softgpu.so'
rdma_headers = [ibverbs_dep.partial_dependency(compile_args: true), mlx5_dep.partial_dependency(compile_args: true)]
softnic_store_sources = files('preload/store.cpp')

# Every program under the launcher loads this library, so it needs libc alone: no C++ or sanitizer runtime.
softnic_library = shared_module(
  'heddle-softnic',
  'preload/interpose.cpp', 'preload/ioctls.cpp', 'preload/node.cpp', 'preload/registers.cpp', 'preload/trap.cpp',
  softnic_store_sources,
  include_directories: softnic_include,
  cpp_args: ['-fno-exceptions', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-U_GLIBCXX_ASSERTIONS'],
  dependencies: [rdma_headers, dl_dep, threads_dep],
  override_options: ['b_sanitize=none'],
  # Or it could call a program's instrumented copy of an inline function, before the sanitizer has started.
  link_args: '-Wl,-Bsymbolic-functions',
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: softnic_dir,
)

# The software GPU's driver, which the launcher offers as libcuda.so.1. Like the real one, it has no sanitizer.
softnic_gpu_library = shared_module(
  'heddle-softgpu',
  'gpu/allocations.cpp', 'gpu/capture.cpp', 'gpu/context_calls.cpp', 'gpu/controls.cpp', 'gpu/device_calls.cpp',
  'gpu/driver.cpp', 'gpu/mapping_calls.cpp', 'gpu/memory_calls.cpp', 'gpu/pages.cpp', 'gpu/pool_calls.cpp',
  'gpu/stream.cpp', 'gpu/stream_calls.cpp',
  include_directories: softnic_include,
  dependencies: [dl_dep, threads_dep],
  override_options: ['b_sanitize=none'],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'gpu/exports.map', '-Wl,-z,nodelete'],
  link_depends: 'gpu/exports.map',
  install: true,
  install_dir: softnic_dir,
)

softnic_exe = executable(
  'heddle-softnic',
  'launcher/command.cpp', 'launcher/control.cpp', 'launcher/host.cpp', 'launcher/main.cpp', 'launcher/server.cpp',
  'launcher/tree.cpp',
  'kernel/commands.cpp', 'kernel/flows.cpp', 'kernel/memory.cpp', 'kernel/qp_state.cpp', 'kernel/queues.cpp',
  'nic/completions.cpp', 'nic/context.cpp', 'nic/dmabuf.cpp', 'nic/doorbells.cpp', 'nic/faults.cpp', 'nic/headers.cpp',
  'nic/in_flight.cpp',
  'nic/keys.cpp', 'nic/paging.cpp', 'nic/payload.cpp', 'nic/receives.cpp', 'nic/report.cpp', 'nic/responder.cpp',
  'nic/sends.cpp', 'nic/steering.cpp', 'nic/transport.cpp', 'nic/umr.cpp', 'nic/windows.cpp', 'nic/wqe.cpp',
  include_directories: softnic_include,
  cpp_args: [
    '-DSOFTNIC_LIBRARY_NAME="@0@"'.format(softnic_library_name),
    '-DSOFTNIC_GPU_LIBRARY_NAME="@0@"'.format(softnic_gpu_library_name),
    '-DSOFTNIC_BINARY_DIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
    '-DSOFTNIC_LIBRARY_DIR="@0@"'.format(get_option('prefix') / softnic_dir),
  ],
  dependencies: [rdma_headers, fmt_dep, dependency('tomlplusplus', include_type: 'system')],
  link_depends: [softnic_library, softnic_gpu_library],
  install: true,
)
