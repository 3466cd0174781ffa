#!/usr/bin/env bash
# The options that choose sizes and how long a run takes, and the ways of running on one host.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=tcp

run "$heddle" pingpong --local --json
expect_json "$sound"' and .op == "send" and [.results[] | .bytes, .verified] == [8, false]'
run "$heddle" bw --local --json
expect_json "$sound"' and .depth == 128 and [.results[] | .bytes, .verified] == [65536, false]'

run "$heddle" bw --local -a -n 1 --verify --json
expect_json "$sound"' and [.results[].bytes] == [range(24) | pow(2; .)] and .depth == 8'

run "$heddle" bw --local -s 8 -s 16,32 -n 1 --json
expect_json '[.results[].bytes] == [8, 16, 32]'

run "$heddle" bw --local --op get -D 0.6 --json
expect_json "$sound"' and .results[0].seconds >= 0.6'

# Every message waits for its receive, the command's own too.
for test in pingpong bw; do
  run "$heddle" "$test" --local -s 0,100 -n 20 --verify --set protocol.rendezvous_threshold=0 --json
  expect_json "$sound"' and all(.results[]; .verified)'
done

one_cpu=$(sed -n 's/^Cpus_allowed_list:[[:space:]]*\([0-9]*\).*/\1/p' /proc/self/status)
run taskset -c "$one_cpu" "$heddle" pingpong --local --op put -n 200
expect_error 0 "share only one CPU"
expect_contains "$stdout" "half a round trip"

run bash -c '"$0" pingpong --local -n 1 --json >/dev/full' "$heddle"
expect_error 1 "cannot write to standard output"
