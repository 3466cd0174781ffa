# shellcheck shell=bash
# What the tests of the heddle command share. They run in an empty folder, so that no heddle.toml is found.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/../rigs/expect.sh"

heddle=${HEDDLE_TEST_COMMAND:?the path of the heddle command}
# shellcheck disable=SC2034
tests=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
last_command='' status=0 stdout='' stderr=''
cd "$scratch" || exit
ulimit -c 0
# shellcheck disable=SC2046
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT

# eventually COMMAND...: waits up to 30 s for it to succeed.
eventually() {
  local try
  for ((try = 0; try < 1500; ++try)); do
    ! "$@" || return 0
    sleep 0.02
  done
  fail "gave up waiting for: $*"
}

has_ended() { ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# start NAME COMMAND...: runs it in the background, with its output in NAME.out and NAME.err. Sets `started`.
start() {
  last_command=${*:2}
  : >"$1.out" 2>"$1.err"
  "${@:2}" >"$1.out" 2>"$1.err" &
  started=$!
}

# collect NAME PID: waits for its end, and sets what `run` does.
collect() {
  eventually has_ended "$2"
  last_command="the $1 in the background"
  status=0
  wait "$2" 2>/dev/null || status=$?
  stdout=$(<"$1.out")
  stderr=$(<"$1.err")
}

# start_server SUBCOMMAND [OPTION...]: sets `server` and `port`.
# shellcheck disable=SC2034
start_server() {
  start server "$heddle" "$@" --bind 127.0.0.1 -p 0
  server=$started
  eventually grep -q 'listening on' server.err
  port=$(sed -n 's/.*listening on 127\.0\.0\.1:\([0-9]*\) .*/\1/p' server.err)
}

# expect_error STATUS TEXT
expect_error() {
  expect_status "$1"
  expect_contains "$stderr" "$2"
}

# expect_json FILTER: stdout is one document, for which the filter is true.
expect_json() {
  [[ $(jq --slurp "length == 1 and (.[0] | $1)" <<<"$stdout") == true ]] || fail "expected JSON with: $1"
}

# A filter: the report has every field, and its numbers agree with each other.
# shellcheck disable=SC2016,SC2034
sound='(
  def near($other): (. - $other | fabs) <= 1e-9 * $other;
  .test as $test | (if .op == "get" or .op == "atomic" or .op == "call" then 1 else 2 end) as $legs |
  .threads as $threads |
  keys - ["atomic", "ranks"] == ["bidirectional", "buffers", "connections", "depth", "details", "device", "emulated",
    "encrypted", "events", "hosts", "interrupted", "op", "path", "provider", "results", "schema", "test", "threads", "versions"]
  and .schema == 1 and (.hosts | length == 2 and all(length > 0)) and (.versions.heddle | test("^[0-9]+[.]"))
  and (.path | length > 0) and (.device | length > 0) and (.results | length > 0)
  and all(.results[]; . as $r | .iterations > 0 and .seconds > 0
    and (.messages_per_second | near($r.iterations / $r.seconds))
    and (.bytes_per_second | near($r.bytes * $r.iterations / $r.seconds))
    and all(.cpu_percent.client, .cpu_percent.server; . > 0 and . <= 100 * $threads)
    and has("cache") == ($test == "bw")
    and if $test == "bw" then (has("latency_ns") | not) and (.cache | keys == ["hits", "misses"]) else .latency_ns |
      ($threads > 1 or (.mean | near($r.seconds * 1e9 / $r.iterations / $legs)))
      and 0 < .p50 and .p50 <= .p99 and .p99 <= .p999 and .p999 <= .max and .mean <= .max end))'
