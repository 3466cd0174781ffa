#!/usr/bin/env bash
# What the registration cache has no room for is copied, with a warning. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

options=(--local -P verbs --verify --json)
warnings() { grep -c "copying what cannot be registered.*memory.cache_budget is $1 " <<<"$stderr"; }

# One warning from each side, so --set has reached both.
run "$heddle" pingpong "${options[@]}" -s 256K -n 3 --set memory.cache_budget=128K
expect_status 0
expect_equal "$(warnings "128 KiB")" 2

# An ordinary user: 8 MiB of locked memory, and no capability that lifts the limit.
ordinary=(prlimit --memlock=8388608)
if ! "${ordinary[@]}" true; then
  echo "SKIP: the hard limit on locked memory is under 8 MiB"
  exit 77
fi
((EUID != 0)) || ordinary+=(setpriv --inh-caps -ipc_lock --bounding-set -ipc_lock)
for op in send put get; do
  bw=("${ordinary[@]}" "$heddle" bw "${options[@]}" --op "$op")
  run "${bw[@]}" --buffers fresh -s 4100K -t 1 -n 2
  expect_status 0
  expect_json '.results[0] | .verified and .cache.hits == 0 and .cache.misses > 2'
  expect_equal "$(warnings "4 MiB")" 1

  # The software NIC pins nothing, so only the depth shows that the pool would have fitted.
  run "${bw[@]}" --buffers pool -s 1M -n 5
  expect_status 0
  expect_json '.depth == 4 and .results[0].cache == {hits: 5, misses: 0}'
done
