#!/usr/bin/env bash
# Stock fio and qemu-img over the nbdkit plugin, also while its server is killed and restarted.
#
# Usage: nbdkit.sh BLOCKSTORE PROVIDER [PLUGIN TRIPWIRE]
if (($# < 4)) || ! hash nbdkit fio qemu-img qemu-io; then
  echo "SKIP: it needs nbdkit, nbdkit-plugin-dev, fio and qemu-utils"
  exit 77
fi
program=$(readlink -f "$1")
plugin=$(readlink -f "$3")
tripwire=--filter=$(readlink -f "$4")
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/../apps/common.sh"
export HEDDLE_PROVIDER=$2
uri="nbd+unix:///?socket=$scratch/socket"
address=127.0.0.1:0

# serve [FILE]: sets `server`, and `address` the first time.
serve() {
  # shellcheck disable=SC2016
  start server sh -c 'echo $$ >server.pid && exec "$@"' - \
    "$program" serve "${1:-disk}" --size 8M --threads 2 --listen "$address"
  server=$started
  eventually grep -q 'listening on' server.out
  address=$(sed 's/listening on //' server.out)
}

# start_nbdkit [ARG...]
start_nbdkit() {
  rm -f socket nbdkit.pid
  start nbdkit nbdkit --exit-with-parent -U "$scratch/socket" -P nbdkit.pid "$plugin" "$address" "$@"
  nbdkit=$started
  eventually test -s nbdkit.pid
}
stop_nbdkit() {
  kill -TERM "$nbdkit"
  collect nbdkit "$nbdkit"
  expect_status 0
}

# stop_server_at read|write COUNT: see tripwire.cpp.
stop_server_at() { echo "$2" >"stop-at-$1"; }
is_stopped() { grep -q '^State:.*stopped' "/proc/$server/status" || has_ended "$client"; }
kill_server_in_mid_run() {
  eventually is_stopped
  sleep 0.1 # for requests to reach it
  ! has_ended "$client" || { collect client "$client" && fail "the client ended before the kill"; }
  kill -KILL "$server"
  collect server "$server"
}
start_client() {
  start client "$@"
  client=$started
}
expect_served() {
  run "$program" metrics "$address"
  grep -qE "_count\{.*method=\"$1\".*\} [1-9]" <<<"$stdout" || fail "the restarted server has had no $1"
}

fio=(fio --ioengine=nbd "--uri=$uri" --iodepth=16 --verify=crc32c --verify_fatal=1 --verify_state_save=0)
random_blocks=(--name=random --rw=randwrite --bsrange=512-128k --size=8M --fsync=32)
compare=(qemu-img compare -f raw -F raw image "$uri")
head -c 8M /dev/urandom >image
serve

# Two connections at once, and requests of any offset and length.
start_nbdkit
run "${fio[@]}" --name=odd --rw=write --bs=4099 --offset=777 --size=1M \
  --name=mixed --rw=randrw --bsrange=512-1M --offset=2M --size=6M --fsync=16
expect_status 0
run qemu-io -f raw "$uri" -c 'write -P 1 0 8M' -c 'write -f -P 2 777 1300001' -c 'write -z 4M 70001' -c flush \
  -c 'read -P 1 0 777' -c 'read -P 2 777 1300001' -c 'read -P 1 1300778 2M' -c 'read -P 0 4M 70001'
expect_status 0
stop_nbdkit
expect_equal "$stderr" ""

# With --run, nbdkit forks after it has configured the plugin.
# shellcheck disable=SC2016
run nbdkit -U - "$plugin" server="$address" --run 'qemu-img convert -n -W -f raw -O raw image "$uri"'
expect_status 0
cmp image disk

start_nbdkit "$tripwire"
stop_server_at read 2
start_client "${compare[@]}"
kill_server_in_mid_run
serve
collect client "$client"
expect_status 0
expect_contains "$stdout" "Images are identical"
expect_served read

# One kill while fio writes, and one while it verifies.
stop_server_at write 60
start_client "${fio[@]}" "${random_blocks[@]}"
kill_server_in_mid_run
cmp -s image disk && fail "nothing was written before the kill"
cp disk at-the-kill
stop_server_at read 20
serve
kill_server_in_mid_run
cmp -s at-the-kill disk && fail "nothing was written after the kill"
serve
collect client "$client"
expect_status 0
expect_served read

# A server that comes back with another file is not taken for the old one.
cp disk image
stop_server_at read 2
start_client "${compare[@]}"
kill_server_in_mid_run
serve other-disk
collect client "$client"
expect_error 4 "Input/output error"
stop_nbdkit
expect_contains "$stderr" "the server has another file now"
kill -TERM "$server"
collect server "$server"
serve

# Both programs notice one wrong byte.
start_nbdkit
run "${fio[@]}" "${random_blocks[@]}" --verify_only
expect_status 0
run "${compare[@]}"
expect_status 0
dd if=image bs=1 skip=5000000 count=1 status=none | LC_ALL=C tr '\0-\377' '\1-\377\0' |
  dd of=disk bs=1 seek=5000000 conv=notrunc status=none
run "${fio[@]}" "${random_blocks[@]}" --verify_only
expect_error 1 "verify failed"
run "${compare[@]}"
expect_status 1
expect_contains "$stdout" "Content mismatch at offset 4999680"
stop_nbdkit

# A server that stays away gives an error after the timeout, which a slow machine may need longer even to connect.
stop_server_at read 1
for timeout in 1 5 25; do
  start_nbdkit "$tripwire" timeout=$timeout
  start_client "${compare[@]}"
  eventually is_stopped
  [[ -e stop-at-read ]] || break
  stop_nbdkit
done
kill -KILL "$server"
collect client "$client"
expect_error 4 "Input/output error"
stop_nbdkit
expect_contains "$stderr" "gave up after $timeout s"
expect_contains "$stderr" "$address"

refuses() {
  run nbdkit -U - "$plugin" "${@:2}" --run true
  expect_error 1 "$1"
}
refuses "server=HOST:PORT is required"
refuses "unknown parameter 'colour'" "$address" colour=red
refuses "at least 1 second" "$address" timeout=0
refuses "missing.toml" "$address" config=missing.toml
HEDDLE_PROVIDER=pigeon refuses pigeon "$address"
