#!/usr/bin/env bash
# A server on another host, which a second network namespace stands for. Runs in a namespace of its own.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

start host unshare --net sleep 300
far=$started
is_apart() { [[ $(readlink "/proc/$far/ns/net") != "$(readlink /proc/$$/ns/net)" ]]; }
eventually is_apart
there=(nsenter --net --target "$far")
ip link add name near type veth peer name far netns "$far"
printf '%s\n' 'address add 192.0.2.1/24 dev near' 'link set near up' 'link set lo up' | ip -batch -
printf '%s\n' 'address add 192.0.2.2/24 dev far' 'link set far up' 'link set lo up' | "${there[@]}" ip -batch -
# libfabric lists only interfaces whose link is up, which takes the kernel a moment.
has_link() { [[ $("$@") == *'state UP'* ]]; }
eventually has_link ip link show near
eventually has_link "${there[@]}" ip link show far

# serve_there SUBCOMMAND [OPTION...]
serve_there() {
  start server "${there[@]}" "$heddle" "$@" --serve --bind 192.0.2.2
  eventually grep -q 'listening on' server.err
}

serve_there compare
run "$heddle" compare 192.0.2.2 -s 8 -n 10 --rounds 2 --json
expect_status 0
expect_json '.failed == [] and any(.runs[]; .provider == "ofi:tcp")'
expect_json 'any(.skipped[]; . == {provider: "shm", reason: "it reaches only this host"})'
expect_contains "$(<server.err)" 'pingpong on shm: the client left without running it'

# A provider that auto never picks is not missed by a run that does not name it.
jq '.runs += [.runs[] | .provider = "ofi:sockets"]' <<<"$stdout" >base.json
run "$heddle" compare 192.0.2.2 -s 8 -n 10 --rounds 1 --baseline base.json --tolerance 1000000
expect_error 0 'not compared: the baseline has ofi:sockets, which runs only when named'

# Handshakes that fail count against a lasting server's memory.
serve_there bw -P shm -p 18000 --max-memory 30M
for _ in 1 2; do
  run "$heddle" bw 192.0.2.2:18000 -P shm -s 8
  expect_error 1 'another host'
done
run "$heddle" bw 192.0.2.2:18000 -P shm -s 8
expect_error 1 'the server is busy'
