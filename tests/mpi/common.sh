# shellcheck shell=bash
# What the tests of MPI programs share. Each runs in a network namespace of its own.
# The ranks yield, since there are more of them than processors.
# shellcheck source=tests/apps/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../apps/common.sh"

# shellcheck disable=SC2034
programs=$tests/../mpi
ip link set lo up
export FI_PROVIDER=heddle FI_HEDDLE_IFACE=lo FI_HEDDLE_REPORT=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_orte_tmpdir_base=$scratch

# The manual's line, and nothing else that could carry a message.
over_heddle=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include heddle --mca btl self)
# shellcheck disable=SC2034
open_mpi=(timeout 200 mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 "${over_heddle[@]}")
# shellcheck disable=SC2034
on_this_host=(--host localhost:64 --mca oob_tcp_if_include lo)

# needs PROGRAM...
needs() {
  local program
  for program; do
    command -v "$program" >/dev/null && continue
    echo "SKIP: $program is not installed"
    exit 77
  done
}

# expect_carried RANKS PATTERN: so many endpoints report messages both ways, and connections that match the pattern.
expect_carried() {
  local count
  count=$(grep -cE "sent [1-9][0-9]* messages of [0-9]+ bytes, and received [1-9].*; $2\$" <<<"$stderr") || true
  ((count == $1)) || fail "expected $1 endpoints to report: $2"
}

# run_hpcc LAUNCHER...: the whole HPC Challenge suite on 4 ranks, with a tiny matrix.
run_hpcc() {
  sed 's/^1000  *Ns/96 Ns/; s/^80  *NBs/16 NBs/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
  rm -f hpccoutf.txt
  run "$@" -n 4 hpcc
  expect_status 0
  local summary
  summary=$(<hpccoutf.txt)
  for line in Success=1 CommWorldProcs=4 HPL_N=96 MPIRandomAccess_Errors=0; do expect_contains "$summary" "$line"; done
}
