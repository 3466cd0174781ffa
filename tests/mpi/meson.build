mpi_options = {
  'env': {
    'HEDDLE_TEST_COMMAND': heddle_exe.full_path(),
    'FI_PROVIDER_PATH': meson.project_build_root() / 'adapters/libfabric',
  },
  'depends': [fabric_adapter, plugins],
  'is_parallel': false,
  'timeout': 300,
}

foreach script : ['programs', 'hpcc']
  test(
    'MPI @0@ on shm'.format(script),
    in_namespace,
    args: [files(script + '.sh'), 'shm', 'rings'],
    suite: ['mpi', 'namespaces'],
    kwargs: mpi_options,
  )
  if have_softnic
    test(
      'MPI @0@ on mlx5'.format(script),
      in_namespace,
      args: [softnic_exe, '--', files(script + '.sh'), 'verbs', 'mlx5'],
      suite: ['mpi', 'softnic', 'namespaces'],
      kwargs: mpi_options,
    )
  endif
endforeach
test(
  'MPI between two hosts',
  in_namespace,
  args: files('two-hosts.sh'),
  suite: ['mpi', 'namespaces'],
  kwargs: mpi_options,
)
