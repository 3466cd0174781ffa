#!/usr/bin/env bash
# NetPIPE on one Open MPI, over Heddle and over UCX in turns, on shared memory and on loopback TCP. The turns are short,
# since a host may move its guest's CPUs. A ratio is the median of the rounds' ratios. See docs/performance.md.
#
# Usage: bench/mpi.sh BUILD [UCX_PREFIX]
#
# ROUNDS (9) and PROVIDERS (shm tcp) change what is run.
set -euo pipefail
if [[ -z ${is_isolated:-} ]]; then
  is_isolated=1 exec "$(dirname "$0")/versus/isolated" "$0" "$@"
fi
build=$(readlink -f "${1:?the build folder}")
ucx_libraries=${2:+$(readlink -f "$2")/lib}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The first size, the last, and the round trips of each.
declare -A bands=([shm]='1:6144:3000 8192:196608:300 262144:8388608:10' [tcp]='1:6144:300 8192:196608:50 262144:8388608:4')
declare -A ucx_transports=([shm]='sm,self' [tcp]='tcp,self')

netpipe() {
  mpirun --allow-run-as-root --host localhost:2 --bind-to hwthread --mca oob_tcp_if_include lo --mca btl self -n 2 \
    "$@" NPopenmpi -p 0 -l "$first" -u "$last" -n "$trips" -o "$scratch/out" &>"$scratch/log" || { cat "$scratch/log" >&2 && exit 1; }
  # Its times have too few digits, so they are taken from its rates, which count 2^20 bits.
  awk '{ print $1, $1 * 8 / $2 / 1.048576 }' "$scratch/out"
}

over_heddle() {
  HEDDLE_PROVIDER=$1 HEDDLE_PLUGIN_PATH=$build/providers/$1 FI_PROVIDER_PATH=$build/adapters/libfabric FI_HEDDLE_IFACE=lo \
    FI_PROVIDER=heddle netpipe --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include heddle
}

over_ucx() {
  local preload=()
  [[ -z $ucx_libraries ]] || preload=(-x "LD_LIBRARY_PATH=$ucx_libraries")
  UCX_TLS=${ucx_transports[$1]} UCX_NET_DEVICES=lo netpipe --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
    "${preload[@]}"
}

# medians COLUMN: one line for each size.
medians() {
  sort -k1,1n -k"$1,$1"g "$scratch/pairs" |
    awk -v at="$1" -v rounds="$rounds" '(NR - 1) % rounds == int(rounds / 2) { print $1, $at }'
}

rounds=${ROUNDS:-9}
printf '%-8s %8s %12s %12s %6s\n' Provider Bytes 'Heddle, us' 'UCX, us' Ratio
for provider in ${PROVIDERS:-shm tcp}; do
  for band in ${bands[$provider]}; do
    IFS=: read -r first last trips <<<"$band"
    for ((round = 0; round < rounds; ++round)); do
      over_heddle "$provider" >"$scratch/heddle"
      over_ucx "$provider" >"$scratch/ucx"
      paste "$scratch"/{heddle,ucx} | awk '{ print $1, $2, $4, $2 / $4 }'
    done >"$scratch/pairs"
    paste <(medians 2) <(medians 3) <(medians 4) |
      awk -v provider="$provider" '{ printf "%-8s %8d %12.3f %12.3f %6.2f\n", provider, $1, $2, $4, $6 }'
  done
done
