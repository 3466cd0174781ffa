#!/usr/bin/env bash
# The HPC Challenge suite on one host.
#
# Usage: hpcc.sh PROVIDER PATH
# shellcheck source=tests/mpi/common.sh
source "$(dirname "$0")/common.sh"
needs mpirun hpcc

HEDDLE_PROVIDER=$1 run_hpcc "${open_mpi[@]}" "${on_this_host[@]}"
expect_carried 4 "3 connected over $1 \\($2\\)"
