#!/usr/bin/env bash
# Units, CSV, progress on a terminal, and the results so far on Ctrl-C.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=shm

run "$heddle" bw --local -s 100K -n 3000 --report_gbits
expect_contains "$stdout" "Gbit/s"
expect_lacks "$stdout" "MB"
tail -n 1 <<<"$stdout" | awk '{ exit !(($1 * $2 * 8 / $3 / 1e9 / $4 - 1) ^ 2 < 1e-5 && $8 ~ /%$/ && $9 ~ /%$/) }' ||
  fail "Gbit/s does not follow from the other columns"

# The server prints the client's results, so they can be read both ways.
start_server pingpong --json
run "$heddle" pingpong 127.0.0.1 -p "$port" -s 8,1K -n 10 --csv
expect_status 0
records=$(jq -Rcs 'split("\n")[:-1] | map(split(",")) | .[0] as $names | .[1:] |
  map([$names, .] | transpose | map({(.[0]): .[1]}) | add)' <<<"$stdout")
collect server "$server"
expect_json "[.results[] | .bytes, .seconds, .latency_ns.p99, .cpu_percent.server] ==
  ($records | map(.bytes, .seconds, .latency_ns_p99, .cpu_percent_server | tonumber))"
expect_json "$records | map(.test, .provider, .cache_hits) == [\"pingpong\", \"shm\", \"\", \"pingpong\", \"shm\", \"\"]"

run script -qec "$(printf '%q' "$heddle") bw --local -D 0.5" /dev/null </dev/null
expect_status 0
expect_contains "$stdout" $'\r\033[Ksize 1 of 1, 64 KiB: 0 s, '
run "$heddle" bw --local -D 0.3
expect_lacks "$stdout$stderr" $'\r'

# interrupt_in_second_size [OPTION...]: as a terminal does, to every process of the job.
interrupt_in_second_size() {
  start client setsid "$heddle" bw -s 8,16,32 -D 0.6 --warmup 0 "$@"
  eventually grep -qE '^ +8 |,8,' client.out
  "${meanwhile:-true}"
  kill -INT -- "-$started"
  collect client "$started"
  expect_error 130 "results so far"
}
sizes_printed() { awk '$1 ~ /^[0-9]+$/ { printf "%s ", $1 }' <<<"$stdout"; }

interrupt_in_second_size --local
[[ $(sizes_printed) =~ ^8\ (16\ )?$ ]] || fail "expected the first size, and perhaps some of the second"

start_server bw --json
interrupt_in_second_size 127.0.0.1 -p "$port" -b --csv
collect server "$server"
expect_status 0
expect_json "$sound and .interrupted and .results[0].bytes == 8 and (.results | length < 3)"

is_stopped() { ! grep -h '^State:' "/proc/$server"/task/*/status | grep -qv stopped; }
stop_server() { kill -STOP "$server" && eventually is_stopped; }
start_server bw
meanwhile=stop_server interrupt_in_second_size 127.0.0.1 -p "$port"
expect_equal "$(sizes_printed)" "8 "

start client setsid "$heddle" pingpong --local -D 100 --warmup 0 --json
has_worked() { (($(awk '{ print $14 + $15 }' "/proc/$started/stat") > 20)); }
eventually has_worked
kill -TERM "$started" "-$started"
collect client "$started"
expect_status 143
expect_json "$sound and .interrupted and .results[0].seconds < 100"
