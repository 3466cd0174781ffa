#!/usr/bin/env bash
# heddle doctor, on a host that needs no card.
# shellcheck source=tests/apps/doctor-common.sh
source "$(dirname "$0")/doctor-common.sh"

run "$heddle" doctor --help
expect_status 0
expect_contains "$stdout" $'Examples:\n  heddle doctor '

run "$heddle" doctor --json
expect_status 0
expect_findings shm memory "$transfers"
expect_findings tcp sockets "$transfers"
expect_findings ofi:tcp "" "open note"
expect_json '[.findings[:6][].step] == ["locked_memory", "userfaultfd", "huge_pages", "fork", "iommu", "numa"]'
[[ -d /sys/class/infiniband ]] || expect_findings verbs "" "devices note"

run "$heddle" doctor -P ofi:tcp --json
expect_findings ofi:tcp lo "$transfers"
# Nothing is tried on another interface.
for interface in /sys/class/net/*; do
  [[ $interface == */lo ]] || expect_json "all(.findings[]; .device != \"${interface##*/}\" or .verdict == \"note\")"
done

# A made-up sysfs: huge pages of each kind, and a card that has no user-space driver.
mkdir -p sys/class/infiniband/orphan0 sys/kernel/mm/{transparent_hugepage,hugepages/hugepages-2048kB}
pages_are() {
  echo "$1" >sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages
  echo "$2" >sys/kernel/mm/transparent_hugepage/enabled
  run env SYSFS_PATH="$PWD/sys" "$heddle" doctor --json "${@:3}"
  expect_status 0
}
pages_are 12 'always madvise [never]' -P shm --set memory.cache=off
expect_finding "" huge_pages ok '^12 reserved'
expect_finding "" userfaultfd note 'memory.cache is off'
pages_are 0 'always [madvise] never' -P shm
expect_finding "" huge_pages ok 'transparent.*madvise'
pages_are 0 'always madvise [never]' -P shm
expect_finding "" huge_pages note 'small pages' vm.nr_hugepages
if [[ $HEDDLE_TEST_HAS_VERBS == true ]]; then
  pages_are 0 '' -P verbs
  expect_finding orphan0 driver warning 'does not list it' ibverbs-providers
fi

if [[ $HEDDLE_TEST_HAS_VERBS == true ]]; then
  run "$heddle" doctor -P shm,verbs --set verbs.device=absent_9 --json
  expect_status 1
  expect_finding "" settings failed 'verbs.device is absent_9'
fi
run "$heddle" doctor -P ofi:tpc --json
expect_status 1
expect_finding "" providers failed 'no provider works'

run setarch --uname-2.6 "$heddle" doctor -P shm --json
expect_finding "" fork note 'may not copy pinned pages' posix_spawn

# Rails of tcp. Nothing is sent to an address that this host lacks.
run "$heddle" doctor -P tcp --set tcp.interfaces=lo,absent9,127.0.0.2 --json
expect_status 1
expect_finding lo rail ok 'in use, 127.0.0.1 on lo'
expect_finding 127.0.0.2 rail ok 'on lo'
expect_finding absent9 rail failed 'no such interface' tcp.interfaces

# With no card, --full says so, and still writes a report that holds no secret.
run env HEDDLE_SECURITY_SECRET=sixteen-private-bytes "$heddle" doctor --full -P shm
expect_status 0
expect_contains "$stdout" "there is no RDMA card that verbs can use"
reports=("$PWD"/heddle-doctor-*.json)
expect_contains "$stdout" "The report is in ${reports[0]}"
run cat "${reports[0]}"
expect_lacks "$stdout" private
expect_finding "" cards note 'no assumption was checked'
expect_json '.settings["security.secret"].value == "(hidden)" and .system.kernel != null and .devices[0].provider == "shm"'

for words in '--full 127.0.0.1' '--report x' '--full --report absent/x' '127.0.0.1 --serve' '-p 1' '127.0.0.1:1 -p 2' 127.0.0.1:0 '--timeout x' '--set verbs.pth=mlx5'; do
  # shellcheck disable=SC2086
  run "$heddle" doctor $words
  expect_status 2
done

export HEDDLE_PLUGIN_PATH=${HEDDLE_TEST_ODD%/*}:${HEDDLE_TEST_SHM%/*}
with_fault() { run env HEDDLE_TEST_FAULT="$1" "$heddle" doctor -P odd,shm "${@:2}"; }

with_fault none --json
expect_status 0
expect_findings odd sound "$transfers"

with_fault list --json
expect_status 1
expect_finding "" provider failed 'killed by signal 6'
expect_findings shm memory "$transfers"

with_fault open --json --timeout 4
expect_status 1
expect_finding crashing provider failed 'killed by signal 6'
expect_finding hanging provider failed 'hung for 4 s'
expect_findings odd sound "$transfers"

with_fault shorten
expect_status 1
expect_contains "$stdout" $'FAILED   put                byte 7999 of 8000 arrived wrong\n'
expect_contains "$stdout" '-> Do not use this device'
expect_contains "$stdout" ', 1 failed'

with_fault text
expect_status 0
expect_contains "$stdout" $'odd red?[31m??\n  ok       connect'
expect_contains "$stdout" 'not tried: bell??forged line ?'
