#!/usr/bin/env bash
# JSON from a file or a peer takes time and memory in proportion to its size, or is refused.
# shellcheck disable=SC2016  # The quoted variables are those of jq.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

# Each case needs under a second and 200 MiB. With quadratic costs, it would need minutes or many GiB.
limited=(prlimit --cpu=20 --as=$((1 << 30)) "$heddle")
quick=(compare -P shm -s 8 -n 10 --rounds 1 --json --html page.html --baseline base.json)

# against FILTER: `run(RESULTS)` is a saved run that any host beats, `result` one of its results, and `long` a name.
against() {
  jq -cn 'def long: "x" * 600000;
    def result: {bytes: 8, verified: false, latency_ns: {p50: 1e12}};
    def run(results): {test: "pingpong", op: "send", provider: "shm", emulated: false, device: "memory",
                       hosts: ["a", "b"], results: [results]};
    def runs(more): {schema: 1, runs: [run(result), more]};'"$1" >base.json
  run "${limited[@]}" "${quick[@]}"
}

objects='{a: [range(340000) | {}]}'
against "$objects"
expect_error 2 "it is not what \`heddle compare --json\` prints"
against "runs(empty) + $objects"
expect_json '.baseline | .passed and .compared == 1'

against '[range(300000) | {key: "k\(.)", value: 0}] | from_entries'
expect_error 2 "base.json: it has an object of more than 256 keys"
against 'runs(empty) + {later: (reduce range(12) as $_ (0; [.]))}'
expect_error 2 "base.json: it is nested more than 12 deep"
against 'runs(empty) + {later: (reduce range(11) as $_ (0; {a: .} + ([range(255) | {key: "k\(.)"}] | from_entries)))}'
expect_status 0

for name in .device '.hosts[0]'; do
  against "runs(run(range(12000) | result) | $name = long)"
  expect_json '.baseline | .passed and .compared == 12001'
done
for name in .provider .op; do
  against "runs(run(range(12000) | result) | $name = long)"
  expect_json '.baseline | .passed and .compared == 1'
done

# Each of these gets a line of its own.
against 'runs(run(range(200000) as $n | result | .bytes = 1000001 + 2 * $n))'
expect_json '.baseline | .passed and ([.notes[] | select(contains("has the size"))] | length) == 200000'
against 'runs(range(80000) as $n | run(result) | .provider = "shm:\(100000 + $n)")'
expect_json '.baseline.missing | length == 80000'

# Control characters of two bytes, which are shown as one.
against 'runs(run(result) | .device = "\u0080" * 4000000)'
expect_status 0
expect_contains "$stderr" "the baseline ran shm on ????"

start server "${limited[@]}" compare --serve -P shm --bind 127.0.0.1 -p 0
eventually grep -q 'listening on' server.err
port=$(sed -n 's/.*listening on 127\.0\.0\.1:\([0-9]*\) .*/\1/p' server.err)
run "$HEDDLE_TEST_ROGUE" "127.0.0.1:$port" "$(printf '[%.0s' {1..4000})"
expect_error 1 "it is a compare server"
run "$heddle" compare 127.0.0.1 -p "$port" -P shm -s 8 -n 10 --rounds 1
expect_status 0
