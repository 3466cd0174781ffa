#!/usr/bin/env bash
# The MPI example, in the same processes as Open MPI.
#
# Usage: mpi.sh PROGRAM PROVIDER
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"

if [[ ! -x $1 ]] || ! command -v mpirun >/dev/null; then
  echo "SKIP: Open MPI or its headers are not installed"
  exit 77
fi
export HEDDLE_PROVIDER=$2
launch=(timeout 100 mpirun --allow-run-as-root --oversubscribe --host localhost:8 --mca oob_tcp_if_include lo
  --mca pml ob1 --mca btl 'self,vader' --mca osc sm)

for size in 100 1000000; do
  run "${launch[@]}" -n 4 "$1" "$size" 127.0.0.1
  expect_status 0
  expect_equal "$(sort <<<"$stdout")" \
    "$(printf "rank %d: $size bytes from each of 4 ranks, on $2, agree with MPI_Ialltoall\n" 0 1 2 3)"
done
