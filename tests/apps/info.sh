#!/usr/bin/env bash
# heddle info, on a host that needs no card.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

run "$heddle" info --help
expect_status 0
expect_contains "$stdout" $'Examples:\n  heddle info '

run "$heddle" info --json
expect_status 0
expect_json '.schema == 1 and .provider == "auto" and .host != "" and .versions.kernel == "'"$(uname -r)"'"'
expect_json '.devices[0] | .provider == "shm" and .name == "memory" and .usable and (.rdma | not)'
expect_json 'any(.devices[]; .provider == "ofi:tcp" and .name == "lo" and (.automatic | not) and .details.endpoint == "msg")'
expect_json '.choice.local | .provider == "shm" and .connection.path == "rings" and .passed_over == []'
expect_json '.choice.remote.passed_over[0] == {provider: "shm", reason: "it reaches only this host"}'
if [[ $(jq 'any(.devices[]; .rdma)' <<<"$stdout") == false ]]; then
  expect_json '.choice.remote | .provider == "tcp" and .connection.path == "stream" and .passed_over[1].provider == "verbs"
    and .passed_over[-1] == {provider: "ofi:tcp", reason: "auto takes it only if the peer names it"}'
fi

run "$heddle" info -P ofi:tcp -d lo
expect_status 0
expect_contains "$stdout" $'ofi:tcp lo: usable\n  libfabric: '
expect_contains "$stdout" 'for a peer on this host: ofi:tcp on lo'
expect_contains "$stdout" 'not ofi:tcp: it has only the loopback interface'

echo 'provider = "shm"' >settings.toml
run "$heddle" info -c settings.toml --set protocol.rendezvous_threshold=777 --json
expect_json '(.devices | length) == 1 and .choice.local.connection.rendezvous_threshold == "777"'
expect_json '.choice.remote.provider == ""'

run "$heddle" info -P shm -d mem --json
expect_error 1 "there is no device named 'mem'; with provider = shm, this host has memory"
expect_json '.schema == 1 and has("error")'
run "$heddle" info -P pigeon --json
expect_error 2 'unknown provider "pigeon"'
expect_equal "$stdout" ""

export HEDDLE_PLUGIN_PATH=${HEDDLE_TEST_ODD%/*}:${HEDDLE_TEST_SHM%/*}
run env HEDDLE_TEST_FAULT=list "$heddle" info -P odd,shm --json
expect_error 1 'odd failed: the process that ran the provider was killed by signal 6'
expect_json '[.devices[] | .provider, .usable] == ["odd", false, "shm", true] and .choice.local.provider == "shm"'

for form in --json --timeout=20; do
  run env HEDDLE_TEST_FAULT=text "$heddle" info -P odd "$form"
  expect_status 0
  expect_contains "$stdout" 'red?[31m??'
  expect_contains "$stdout" 'bell??forged line ?'
done
