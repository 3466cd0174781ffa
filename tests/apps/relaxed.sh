#!/usr/bin/env bash
# T5: every byte is right when writes land back to front. Runs under heddle-softnic. Usage: relaxed.sh PATH
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

for test in pingpong bw; do
  for op in send put get; do
    run "$heddle" "$test" --local -P verbs --set "verbs.path=$1" --set memory.relaxed_ordering=true \
      --op "$op" -s 100,4K,65537 -n 8 --verify --json
    expect_status 0
    expect_json '[.results[] | .verified and .iterations == 8] == [true, true, true]'
  done
done
