#!/usr/bin/env bash
# With a secret, every way into a server needs it, and no output shows it.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

export HEDDLE_PROVIDER=tcp HEDDLE_LOG_LEVEL=debug
# It is not UTF-8, so it would not survive in a JSON string.
secret=$'sesame-0123456789\xff'
(umask 077 && echo "$secret" >key)
with_secret=(--set "security.secret=$secret")
briefly=(-s 8 -n 10)

# try ARGUMENT...: keeps all that it prints.
try() {
  run "$heddle" "$@"
  echo "$stdout$stderr" >>outputs
}
stop_server() {
  kill -KILL "$server"
  collect server "$server"
  echo "$stdout$stderr" >>outputs
}

# It reaches the processes that the command starts.
try bw --local "${briefly[@]}" "${with_secret[@]}" --json
expect_json "$sound and .encrypted"
try pingpong --local "${briefly[@]}" "${with_secret[@]}"
expect_contains "$stdout" '%  encrypted'
try bw --local "${briefly[@]}" "${with_secret[@]}" --set security.encrypt=false --csv
expect_equal "$(awk -F, '{ print $35, $36 }' <<<"$stdout" | tr -d '\r' | xargs)" "encrypted details_rails false 1"
for command in config info doctor; do
  for form in --json -Ptcp; do
    try "$command" "$form" "${with_secret[@]}"
    expect_status 0
  done
done

for server_command in bw compare; do
  start_server "$server_command" --serve "${with_secret[@]}"
  try "$server_command" "127.0.0.1:$port" "${briefly[@]}"
  expect_error 1 'the listener has a secret, and the dialler has none'
  try doctor "127.0.0.1:$port" --json
  expect_finding "" secret failed 'the dialler has none' HEDDLE_SECURITY_SECRET_FILE
  try doctor "127.0.0.1:$port" --json --set security.secret=sesame-of-another-cave
  expect_finding "" secret failed 'different secrets' HEDDLE_SECURITY_SECRET_FILE
  expect_lacks "$(<server.err)" serving
  try doctor "127.0.0.1:$port" --json --set security.secret_file=key
  expect_findings tcp sockets "$transfers"
  expect_finding sockets connect ok encrypted
  [[ $server_command == compare ]] || stop_server
done

compare=(compare "${briefly[@]}" --rounds 1)
try "${compare[@]}" "127.0.0.1:$port" "${with_secret[@]}" --json --html page.html
expect_json '[.runs[].encrypted] == [true, true] and (.server | has("kernel") and (.settings | contains("(hidden)")))'
expect_contains "$(<page.html)" ', encrypted'
echo "$stdout" >encrypted.json
try "${compare[@]}" "127.0.0.1:$port" "${with_secret[@]}" --csv
expect_equal "$(awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i } { print $column["encrypted"] }' <<<"$stdout" | xargs)" \
  "encrypted true true"
stop_server

# With none, a server keeps its host's facts to itself.
start_server compare --serve
try "${compare[@]}" "127.0.0.1:$port" --json --baseline encrypted.json --tolerance 1000000
expect_error 0 'only the baseline ran tcp encrypted'
expect_json '(.server | keys) == ["name"] and [.runs[].encrypted] == [false, false]'
try doctor "127.0.0.1:$port" --json "${with_secret[@]}"
expect_finding "" secret failed 'the listener has none' HEDDLE_SECURITY_SECRET_FILE
stop_server

for words in '--set security.secret:@' '--set security.secret:@==' '--set security.secret @' '--set security.secret = @' \
  '--set security.secret= @' '--set=security.secret@' '--set security.secert=@' '--security.secret=@' '--secret @' \
  'security.secret=@' '--set security.secret=sesame' '--set security.secret=@ --set security.secret_file=key'; do
  # shellcheck disable=SC2086
  try bw --local ${words//@/sesame-0123456789}
  expect_status 2
done

run grep -a sesame outputs page.html
expect_status 1
