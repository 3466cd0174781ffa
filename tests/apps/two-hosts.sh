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

# With no secret a server is open, and tells nothing of its host.
serve_there compare -P shm,tcp
run "$heddle" compare 192.0.2.2 -P shm,tcp -s 8 -n 10 --rounds 2 --json
expect_status 0
expect_json '.failed == [] and [.runs[].provider] == ["tcp", "tcp"] and (.server | keys) == ["name"]'
expect_json 'any(.skipped[]; . == {provider: "shm", reason: "it reaches only this host"})'
expect_contains "$(<server.err)" 'pingpong on shm: the client left without running it'

# A provider that auto never picks is not missed by a run that does not name it.
jq '.runs += [.runs[] | .provider = "ofi:sockets"]' <<<"$stdout" >base.json
run "$heddle" compare 192.0.2.2 -s 8 -n 10 --rounds 1 --baseline base.json --tolerance 1000000
expect_error 0 'not compared: the baseline has ofi:sockets, which runs only when named'

# The default providers reach another host without libfabric.
serve_there bw -p 18001 --set log.level=info
run "$heddle" bw 192.0.2.2:18001 -n 10 --json --set log.level=info
expect_json '.provider == "tcp" and (.encrypted | not)'
expect_contains "$stderr" heddle-tcp.so
compgen -G '/sys/class/infiniband/*' >/dev/null || expect_lacks "$stderr$(<server.err)" heddle-ofi.so

for test in pingpong:18002 doctor:18003; do
  serve_there "${test%:*}" -P tcp -p "${test#*:}" --set security.open=false
  run "$heddle" doctor "192.0.2.2:${test#*:}" --json
  expect_finding "" secret failed 'with no secret.*192.0.2.1' 'HEDDLE_SECURITY_SECRET_FILE.*HEDDLE_SECURITY_OPEN'
done

# Handshakes that fail count against a lasting server's memory.
serve_there bw -P shm -p 18000 --max-memory 30M
for _ in 1 2; do
  run "$heddle" bw 192.0.2.2:18000 -P shm -s 8
  expect_error 1 'another host'
done
run "$heddle" bw 192.0.2.2:18000 -P shm -s 8
expect_error 1 'the server is busy'

# A firewall that passes only the servers' own ports. That is enough for tcp, and doctor names what ofi:tcp lacks.
only_own_ports() {
  "${there[@]}" nft "flush ruleset; add table inet wall; add chain inet wall in { type filter hook input priority 0; };
    add rule inet wall in iifname far tcp dport != { 18001, 18615 } $1"
}
only_own_ports 'reject with tcp reset'
run "$heddle" doctor 192.0.2.2 -P tcp --json
expect_findings tcp sockets "$transfers"
only_own_ports drop
run "$heddle" doctor 192.0.2.2:18001 -P ofi:tcp --timeout 3 --json
expect_finding "" connect failed 'needs to reach 192.0.2.2:[0-9]+' 'Let that port through'
