#!/usr/bin/env bash
# compare on one host: its rows, and its reasons for the others. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

run "$heddle" compare --json
expect_status 0
expect_json 'keys == ["failed", "runs", "schema", "skipped"] and .schema == 1 and .failed == []'
expect_json "all(.runs[]; $sound and [.results[].bytes] == [8, 4096, 65536, 1048576])"
expect_json 'all(.runs[]; .emulated == (.provider == "verbs")) and all(.skipped[]; .provider and (.reason | length > 0))'
for test in pingpong bw; do
  expect_json "[.runs[] | select(.test == \"$test\") | .provider + \" \" + .path] ==
    [\"shm rings\", \"verbs mlx5\", \"verbs generic\", \"ofi:tcp msg\"]"
done

# The manual cache gives the same counts on a host that refuses userfaultfd.
run "$heddle" compare -s 128K -n 5 -P verbs,ofi:tcp,ofi:pigeon --set memory.cache=manual
expect_status 0
expect_equal "$(awk '$2 == "KiB" { printf "%s %s %s %s %s;", $3, $4, $10, $11, $12 }' <<<"$stdout")" \
  "verbs mlx5 5 1 emulated;verbs generic 5 1 emulated;ofi:tcp msg 0 0 ;"
expect_contains "$stdout" "do not quote"
expect_contains "$stdout" $'Skipped:\n  ofi:pigeon: '

run "$heddle" compare -P verbs --set verbs.path=mlx5 -s 128K -n 5 --buffers pool --json
expect_status 0
expect_json '[.runs[] | .buffers, .results[0].cache] == ["reuse", null, "pool", {hits: 5, misses: 0}]'

run "$heddle" compare -P verbs --set verbs.device=absent0 --json
expect_error 1 "no provider could run"
expect_json '.runs == [] and .skipped[0].provider == "verbs" and (.skipped[0].reason | contains("absent0"))'
