#!/usr/bin/env bash
# What the registration cache has no room for is copied, with one warning a side. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

bw=("$heddle" bw --local -P verbs --verify --json)
expect_warnings() { expect_equal "$(grep -c "copying what cannot be registered.*cache_budget is $2" <<<"$stderr")" "$1"; }

# Both sides of --local get the setting. Above the budget, a sender copies and its receiver then registers nothing.
run "${bw[@]}" --op get -s 256K -n 3 --set memory.cache_budget=128K
expect_status 0
expect_warnings 1 "128 KiB"

ordinary=()
if setpriv --bounding-set -ipc_lock true 2>/dev/null; then ordinary=(setpriv --bounding-set -ipc_lock); fi
limit=$(ulimit -Hl)
[[ $limit != unlimited ]] && ((limit < 8192)) || limit=8192
ulimit -l "$limit"
for op in send put get; do
  run "${ordinary[@]}" "${bw[@]}" --op "$op" --buffers fresh -s 1M -t 6 -n 8
  expect_status 0
  expect_json '.results[0] | .verified and .cache.hits == 0 and .cache.misses >= 8'
  expect_warnings 1 ""
done
