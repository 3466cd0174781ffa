#!/usr/bin/env bash
# compare on one host: its rows, and its reasons for the others. Runs under heddle-softnic.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

run "$heddle" compare --rounds 1 -n 20 --json
expect_status 0
expect_json '.schema == 1 and .failed == [] and .rounds == 1 and .interrupted == false and (.client.name | length > 0)'
expect_json '[.best[] | .latency, .bandwidth] | length == 8 and all(.provider != "verbs" and .clear == false)'
expect_json "all(.runs[]; $sound and [.results[].bytes] == [8, 4096, 65536, 1048576])"
expect_json 'all(.runs[]; .emulated == (.provider == "verbs")) and all(.skipped[]; .provider and (.reason | length > 0))'
for test in pingpong bw; do
  expect_json "[.runs[] | select(.test == \"$test\") | .provider + \" \" + .path] ==
    [\"shm rings\", \"verbs mlx5\", \"verbs generic\", \"ofi:tcp msg\", \"tcp stream\"]"
done

# The manual cache gives the same counts on a host that refuses userfaultfd.
run "$heddle" compare -s 128K -n 5 -P verbs,tcp,ofi:pigeon --set memory.cache=manual --rounds 1
expect_status 0
expect_equal "$(awk '$2 == "KiB" && NF > 10 { printf "%s %s %s %s %s;", $3, $4, $12, $13, $14 }' <<<"$stdout")" \
  "verbs mlx5 5 1 emulated;verbs generic 5 1 emulated;tcp stream 0 0 ;"
expect_contains "$stdout" "do not quote"
expect_contains "$(tr -s ' ' <<<"$stdout")" "128 KiB tcp, no rival tcp, no rival"
expect_contains "$stdout" $'Skipped:\n  ofi:pigeon: '

run "$heddle" compare -P verbs --set verbs.path=mlx5 -s 128K -n 5 --buffers pool --rounds 1 --json
expect_status 0
expect_json '[.runs[] | .buffers, .results[0].cache] == ["reuse", null, "pool", {hits: 5, misses: 0}]'
expect_json '.best == [{bytes: 131072, latency: null, bandwidth: null}]'

# No timing of an emulated device is held against a run, and no such device stands in for a card.
echo "$stdout" >emulated.json
direct=("$heddle" compare -P verbs --set verbs.path=mlx5 -s 128K -n 5 --buffers pool --rounds 1)
run "${direct[@]}" --baseline emulated.json
expect_error 2 "the timings of emulated devices are not compared"
jq '.runs[].emulated = false' emulated.json >card.json
run "${direct[@]}" --baseline card.json --tolerance 1000000
expect_error 1 "the baseline has verbs (mlx5), and this run lacks it: its device is now emulated"

run "$heddle" compare -P verbs --set verbs.device=absent0 --json
expect_error 1 "no provider could run"
expect_json '.runs == [] and .skipped[0].provider == "verbs" and (.skipped[0].reason | contains("absent0"))'
