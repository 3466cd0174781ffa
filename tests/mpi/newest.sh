#!/usr/bin/env bash
# Another MPI than the system's, with its own mpi4py. `scripts/variants mpi` runs this.
#
# Usage: newest.sh mpich|openmpi PREFIX
# shellcheck source=tests/mpi/common.sh
source "$(dirname "$0")/common.sh"

PATH=$2/bin:$PATH
if [[ $1 == mpich ]]; then
  # Ranks of one host would use MPICH's own shared memory.
  launch=(timeout 600 env MPICH_CH4_NETMOD=ofi MPIR_CVAR_CH4_OFI_ENABLE_RMA=0 MPIR_CVAR_NOLOCAL=1 mpiexec -hosts localhost)
else
  launch=("${open_mpi[@]}" --host localhost:64)
fi

for provider in shm tcp; do
  export HEDDLE_PROVIDER=$provider
  run "${launch[@]}" -n 3 python -m mpi4py "$programs/features.py"
  expect_status 0
  expect_contains "$stdout" 'passed threads'
  expect_carried 3 "[23] connected over $provider .*"

  run "${launch[@]}" -n 64 python -m mpi4py "$programs/alltoall.py"
  expect_status 0
  expect_carried 64 "6[34] connected over $provider .*"
  echo "$1 passed on $provider ($SECONDS s)"
done
