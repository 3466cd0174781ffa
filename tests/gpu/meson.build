# It needs no libheddle, so it can be copied with the plugin to a host that has a GPU.
gpu_contract_exe = executable(
  'gpu-contract',
  'contract.cpp',
  'contract_allocators.cpp',
  'contract_capture.cpp',
  'contract_contexts.cpp',
  'contract_faults.cpp',
  'contract_main.cpp',
  include_directories: [public_include, '..'],
  dependencies: [doctest_dep, dl_dep, threads_dep],
  # contract_main.cpp compiles doctest itself, and so must be a unit of its own.
  override_options: unoptimised + ['unity=off'],
)

if have_softnic
  foreach kind, env : {'': {}, ' that needs no flush': {'SOFTNIC_GPU_ORDERS_WRITES': '1'}}
    test(
      'the cuda domain on the software GPU' + kind,
      softnic_exe,
      args: ['--gpu', '--', gpu_contract_exe, cuda_plugin],
      env: env,
      depends: plugins,
      suite: ['gpu', 'softnic'],
      timeout: 120,
    )
  endforeach
endif

gpu_exe = executable(
  'gpu',
  'direct.cpp',
  'memory.cpp',
  'pipeline.cpp',
  link_with: conformance_side,
  include_directories: common_include,
  dependencies: test_support_dep,
  override_options: unoptimised,
)

if have_softnic
  foreach provider : ['shm', 'tcp', 'verbs']
    test(
      'device memory on ' + provider,
      softnic_exe,
      args: ['--gpu', '--', gpu_exe] + (provider == 'verbs' ? [] : ['--source-file-exclude=*direct.cpp']),
      env: {'HEDDLE_PROVIDER': provider},
      depends: plugins,
      suite: ['gpu', 'softnic'],
      timeout: 300,
    )
  endforeach

  # `scripts/variants gpu` runs the other combinations.
  foreach run : ['shm: client', 'tcp: both', 'verbs mlx5, dmabuf: both']
    test(
      'conformance with device buffers on ' + run.replace(':', ','),
      find_program('every-rig'),
      args: [meson.project_build_root(), '^' + run],
      depends: plugins + [softnic_exe, conformance_exe],
      suite: ['gpu', 'conformance', 'softnic'],
      priority: long_test,
      timeout: 600,
    )
  endforeach
endif
