#!/usr/bin/env bash
# Runs each kind of contender for a moment. It judges what is printed, never how fast anything is.
#
# Usage: smoke.sh VERSUS [UCX_PREFIX]
set -euo pipefail

versus=("$1" --rounds 2 --time 1 ${2:+--ucx "$2"})

if (($(nproc) < 2)); then
  echo 'SKIP: the benchmark needs two CPUs'
  [[ ${CI:-} != true ]] && exit 77
  exit 1
fi

# run STATUS ARG...
run() {
  local status=0
  output=$("${versus[@]}" "${@:2}" 2>&1) || status=$?
  echo "$output"
  ((status == $1)) || { echo "FAILED: the status is $status, not $1" && exit 1; }
}

expect() { grep -qE -- "$1" <<<"$output" || { echo "FAILED: nothing matches $1" && exit 1; }; }

ratio='[0-9.]+ \([0-9.]+ to [0-9.]+\)'

run 0 tcp-latency tcp-rate tcp-call-rate --peers socket
expect "beside.* $ratio +2 +[0-9]+ ns +bare socket$"
expect '^tcp-call-rate'

run 0 shm-rate shm-bandwidth --peers bare
for limit in ring pipeline; do expect "beside.* $ratio +2 +[0-9]+ ns +bare $limit$"; done
expect '^shm-rate +no rival'

run 0 tcp-bandwidth-sweep --peers default --sizes 1023,1K --set protocol.rendezvous_threshold=1K
expect "From 1023 to 1024 B \(rendezvous_threshold\): .*$ratio"

if [[ -n ${2:-} ]]; then
  expect "^  1 KiB .* $ratio +2 .* UCX [0-9.]+ default$"
fi

run 0 request shm-rate-sweep --peers default
expect '^  4 KiB +[a-z]* +[0-9.]+ [nu]s'
expect '^  64 B +[a-z]* +[0-9.]+ M/s'

if [[ -n ${2:-} ]]; then
  expect '^shm-request-rate +3 sizes: ratios from [0-9.]+ at'
  run 0 tcp-rate --peers default,perftest
  expect "^tcp-rate .* M/s of UCX [0-9.]+ default: $ratio$"
  expect "beside.* $ratio +2 .* ucx_perftest"
fi

run 1 tcp-rate --set no.such=setting
expect 'Heddle failed: .*no.such'
run 1 shm-rate --peers none --set provider=tcp
expect 'Heddle failed: it has connected by tcp'
run 2 no-such-row
expect 'no row is called "no-such-row"'
run 2 --rounds 0
expect '--rounds 0: expected a whole number from 1'
