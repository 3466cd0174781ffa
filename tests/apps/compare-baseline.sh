#!/usr/bin/env bash
# compare --baseline. The saved figures are so far from any real ones that the host's speed does not matter.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

# Results as release 0.1.0 saved them. Every later release must read them, so never change this file.
saved=$tests/compare-saved-0.1.0.json
quick=("$heddle" compare -P shm -s '8,4K' -n 50 --rounds 1)

# against FILTER OPTION...: runs against the saved results, with figures that any host beats and then that filter.
against() {
  jq ".runs[0].results[].latency_ns.p50 = 1e12 | .runs[1].results[].messages_per_second = 1e-6 | $1" "$saved" >base.json
  run "${quick[@]}" --baseline base.json "${@:2}"
}

run "${quick[@]}" --baseline "$saved" --json
expect_json '.baseline | .compared == 4 and .tolerance == 10'
echo "$stdout" >own.json
run "${quick[@]}" --baseline own.json --json
expect_json '.baseline | .compared == 4 and .notes == []'

against '.runs[1].details.rails = "2"'
expect_error 0 "the bandwidth of shm with a rail count of 2, and this with 1"
expect_lacks "$stderr" "the latency of shm with a rail count"

against '(.. | objects).later = {field: [1]} | .runs += [{test: "later"}]'
expect_error 0 "passed against the baseline: 0 of 4 figures are more than 10% worse"
expect_contains "$stderr" "not compared: the baseline has ofi:tcp, which this run's settings leave out"

faster='.runs[0].results[0].latency_ns.p50 = 1e-3 | .runs[1].results[1].messages_per_second = 1e15'
against "$faster" --json --html page.html
expect_error 1 "regression: shm latency at 8 B is"
expect_contains "$stderr" "regression: shm bandwidth at 4 KiB is 100.0% worse"
expect_json '.baseline | .passed == false and [.regressions[] | .metric, .bytes] == ["latency", 8, "bandwidth", 4096]'
expect_contains "$(<page.html)" "regression: shm latency at 8 B"

against '.runs[1].results[1].messages_per_second = 1e15' --tolerance 99.9%
expect_error 1 "1 of 4 figures are more than 99.9% worse"
against '.runs[1].results[1].messages_per_second = 1e15' --tolerance 100
expect_status 0

against '.runs[1].depth = 64 | .runs[0].results[1].bytes = 512'
expect_error 0 "0 of 1 figures"
expect_contains "$stderr" 'not compared: the baseline has "bw send, depth 64, buffers reuse", and this run "bw send, depth 128'
expect_contains "$stderr" "not compared: the baseline has the size 512 B"

against '.runs[2:][].provider = "shm:gone"' --json
expect_error 1 "missing: the baseline has shm:gone, and this run lacks it"
expect_json '.failed == [] and (.baseline | .regressions == [] and .missing[0].provider == "shm:gone")'

# refused CAUSE OPTION...: before a run that would never end.
refused() {
  run timeout 20 "$heddle" compare -P shm -D 1000 --json "${@:2}"
  expect_error 2 "$1"
  expect_equal "$stdout" ""
}
refused 'has "pingpong send", and this run "pingpong put"' --baseline "$saved" --op put
refused 'and this run "pingpong send, verified"' --baseline "$saved" --verify
refused 'and this run "bw send, depth 128, buffers reuse, 2 threads, both ways"' --baseline "$saved" --threads 2 -b
refused "has nothing to compare" --baseline "$saved" -s 9
refused "absent.json: No such file" --baseline absent.json
refused "Is a directory" --baseline .
refused "it is empty" --baseline /dev/null
refused "more than 16 MiB" --baseline /dev/zero
refused "would overwrite the baseline" --baseline own.json --html ./own.json
refused "needs a --baseline" --tolerance 5
for bad in nan -1 '' 5x; do refused "expected a percentage" --baseline "$saved" --tolerance "$bad"; done

# spoilt FILTER CAUSE
spoilt() {
  jq -r "$1" "$saved" >bad.json
  refused "cannot use the baseline bad.json: $2" --baseline bad.json
}
spoilt 'tojson[:200]' "it is not what \`heddle compare --json\` prints (parse error at line"
spoilt '[.]' "it is not what"
spoilt 'del(.runs[0].op)' "it is not what \`heddle compare --json\` prints (key 'op' not found)"
spoilt '.schema = 2' "it has schema 2"
spoilt '{schema, error: "no run"}' "it has no results"
spoilt '.runs[1].results[0].messages_per_second = 0' "bw on shm has an impossible result"
