#!/usr/bin/env bash
# What cannot start gives its cause, and a server outlives the clients that it refuses.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

export HEDDLE_PROVIDER=tcp
mkdir plugins

# A copy of the library has no plugins beside it.
mkdir bare
cp "$(ldd "$heddle" | awk '$1 ~ /^libheddle[.]/ { print $3 }')" bare/
LD_LIBRARY_PATH=$PWD/bare:${LD_LIBRARY_PATH:-/absent} run "$heddle" bw --local --set "plugin.path=$PWD/plugins" --json
expect_error 1 "no heddle-tcp.so in $PWD/plugins or $(pwd -P)/bare/heddle"
expect_json '.schema == 1 and (.error | contains("heddle-tcp.so"))'

cp "$HEDDLE_TEST_FAULTY" plugins/heddle-tcp.so
HEDDLE_TEST_FAULT=abi run "$heddle" bw --local --set "plugin.path=$PWD/plugins"
expect_error 1 "built for plugin ABI 99"

run "$heddle" bw --bind 127.0.0.1 -p 0 -P pigeon
expect_error 2 'unknown provider "pigeon"'
run "$heddle" bw --local -P ofi:pigeon
expect_error 1 "ofi:pigeon"
run timeout 20 "$heddle" bw --bind 127.0.0.1 -p 0 -P ofi:tcp --set ofi.device=nope
expect_error 1 'ofi:tcp on lo: ofi.device is "nope"'
echo 'provider = [' >broken.toml
run "$heddle" bw --local -c broken.toml
expect_error 2 broken.toml

start_server pingpong --max-memory 1M -s 64
expect_contains "$(<server.err)" "limits: size 1 GiB, depth 65536, memory 1 MiB"
expect_contains "$(<server.err)" "those given here are not used"

for command in "pingpong" "bw --local" "compare --serve"; do
  # shellcheck disable=SC2086
  run "$heddle" $command --bind 127.0.0.1 -p "$port"
  expect_error 1 "127.0.0.1:$port"
  expect_contains "$stderr" "in use"
done

run "$heddle" bw 127.0.0.1 -p "$port"
expect_error 1 "the server runs \`heddle pingpong\` and the client \`heddle bw\`"
run "$heddle" pingpong 127.0.0.1 -p "$port" -s 1M
expect_error 1 "on the server, the run needs 2 MiB of buffers"
run "$heddle" compare 127.0.0.1 -p "$port"
expect_error 1 "it is not \`heddle compare --serve\`"

# greeting [CHANGE]: a good plan, changed by a jq filter.
greeting() {
  jq -cn '{heddle: 4, test: "pingpong", op: "send", sizes: [8], depth: 1, iterations: 1, seconds: 0, verify: false,
    buffers: "reuse", atomic: "swap", threads: 1, connections: 1, bidirectional: false, events: false, run: 1,
    thread: 0} | '"${1:-.}"
}
turned_away() {
  run "$HEDDLE_TEST_ROGUE" "127.0.0.1:$port" "$2"
  expect_error 1 "$1"
}
turned_away "above the limit of 1 GiB" "$(greeting '.sizes = [1e15]')"
turned_away "depth 0 is outside" "$(greeting '.depth = 0')"
turned_away "1 to 64 sizes, not 0" "$(greeting '.sizes = []')"
turned_away "0 threads of 1 connections are outside" "$(greeting '.threads = 0')"
turned_away "always reuses its buffers" "$(greeting '.buffers = "fresh"')"
for text in 'GET / HTTP/1.1' "$(printf '[%.0s' {1..4000})" "$(greeting '.sizes = [-1]')" "$(greeting '.heddle = 1')" \
  "$(greeting '.buffers = "stale"')"; do
  turned_away "not that of a \`heddle pingpong\` client" "$text"
done
echo 'no handshake at all' >"/dev/tcp/127.0.0.1/$port"

run "$heddle" pingpong "127.0.0.1:$port" -n 3
expect_status 0
collect server "$server"
expect_error 0 "refused 127.0.0.1:"
expect_contains "$stdout" "p50 us"

# That server has just given up its port.
for command in bw compare; do
  run "$heddle" "$command" 127.0.0.1 -p "$port"
  expect_error 1 "127.0.0.1:$port"
  expect_contains "$stderr" refused
done

# An admitted client asks for a size that it had not planned, and another says nothing.
start_server pingpong
start rogue "$HEDDLE_TEST_ROGUE" "127.0.0.1:$port" "$(greeting)" 0x0200000040000000
collect server "$server"
expect_error 1 "the client sent a message that does not belong here"

start_server pingpong --timeout 2
start rogue "$HEDDLE_TEST_ROGUE" "127.0.0.1:$port" "$(greeting)"
collect server "$server"
expect_error 1 "nothing has moved for 2 s while serving 127.0.0.1:"
