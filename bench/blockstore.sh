#!/usr/bin/env bash
# Measures the block store's share of `heddle bw`, on tmpfs, with the server and the client each on a CPU of its own.
# Options go to `blockstore load`. See docs/performance.md.
#
# Usage: bench/blockstore.sh BUILD [OPTION...]
set -euo pipefail
if [[ -z ${is_isolated:-} ]]; then
  is_isolated=1 exec "$(dirname "$0")/versus/isolated" "$0" "$@"
fi

blockstore=${1:?the build folder}/examples/blockstore/blockstore
heddle=$1/apps/heddle/heddle
allowed_cpus() {
  local range
  for range in $(awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status | tr , ' '); do
    seq "${range%-*}" "${range#*-}"
  done
}
read -r first second _ < <(allowed_cpus | paste -sd' ')
: "${second:?it needs two CPUs}"
folder=$(mktemp -d -p /dev/shm)
# shellcheck disable=SC2046
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT

for provider in ${HEDDLE_PROVIDER:-shm tcp}; do
  for manner in '' --in-place; do
    : >"$folder/address" 2>"$folder/log"
    HEDDLE_PROVIDER=$provider taskset -c "$first" "$blockstore" serve "$folder/disk" --size 1G --listen 127.0.0.1:0 \
      $manner >"$folder/address" 2>"$folder/log" &
    server=$!
    for _ in {1..300}; do [[ -s $folder/address || -s $folder/log ]] || sleep 0.1; done
    [[ -s $folder/address ]] || { cat "$folder/log" >&2 && exit 1; }
    echo "blockstore serve $manner"
    HEDDLE_PROVIDER=$provider taskset -c "$second" "$blockstore" load "$(cut -d' ' -f3 "$folder/address")" --overwrite \
      --against "taskset -c $first,$second $heddle bw --local" "${@:2}"
    echo
    kill "$server"
    wait "$server"
  done
done
