# Only MPI's C API is used, so its C++ bindings are left out.
mpi_dep = dependency('ompi-c', 'mpich', required: false, include_type: 'system')
if mpi_dep.found()
  mpi_example = executable(
    'mpi-alltoall',
    'alltoall.cpp',
    cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
    dependencies: [heddle_dep, mpi_dep],
  )
endif
