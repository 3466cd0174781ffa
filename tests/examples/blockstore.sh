#!/usr/bin/env bash
# The block store's commands.
#
# Usage: blockstore.sh PROGRAM PROVIDER
program=$(readlink -f "$1")
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/../apps/common.sh"
export HEDDLE_PROVIDER=$2

# serve FILE OPTION...: sets `server` and `address`.
serve() {
  start server "$program" serve "$@" --listen 127.0.0.1:0
  server=$started
  eventually grep -q 'listening on' server.out
  address=$(sed 's/listening on //' server.out)
}
load() { "$program" load "$address" --overwrite --working-set 1M --depth 4 --seconds 0.001 --rounds 1 "$@"; }

head -c 1300001 /dev/urandom >data

# With two clients that have fallen silent, a third is refused and each of the server's threads sleeps.
serve small-disk --size 1M --threads 2 --max-clients 2
mkfifo nothing
exec {never}<>nothing
for offset in 0 512K; do
  (head -c 512K data && cat nothing) {never}>&- | "$program" write "$address" $offset {never}>&- &
  eventually cmp --quiet --ignore-initial $offset:0 --bytes 512K small-disk data
done
run "$program" read "$address" 0 1
expect_error 1 "the server has its 2 clients"
activity() { grep -hE '^State|ctxt_switches' "/proc/$server/task/"*/status; }
is_asleep() {
  local before
  before=$(activity)
  sleep 0.2
  [[ $before == "$(activity)" && $before != *running* ]]
}
eventually is_asleep
exec {never}>&-
eventually "$program" read "$address" 0 1 >/dev/null 2>&1
kill -TERM "$server"
collect server "$server"

serve disk --size 4M --threads 2 --slots 4
run "$program" write "$address" 777 <data
expect_status 0
"$program" read "$address" 777 1300001 | cmp - data
cmp --ignore-initial 777:0 --bytes 1300001 disk data
run "$program" metrics "$address"
expect_status 0
for method in read write; do
  grep -qE "_count\{.*method=\"$method\".*\} 3$" <<<"$stdout" || fail "expected both threads' counts of $method"
done

run load --offset 2M -s 4K,512K --against "$heddle bw --local"
expect_status 0
expect_contains "$stdout" "all data was right"
expect_equal "${stdout%%[ ,]*}" "$2"
expect_equal "$(grep -cE '^ *(4096|524288)( +[0-9]+ +[0-9]+ +[0-9]+% \(.{10,}\)){2}$' <<<"$stdout")" 2
cmp --ignore-initial 777:0 --bytes 1300001 disk data

run "$program" read "$address" 4194300 5
expect_error 1 "5 bytes at 4194300 reach past the store's 4194304"
run "$program" serve disk --listen 127.0.0.1:0
expect_error 1 "which another server may have"

# The load generator notices wrong data.
start load "$program" load "$address" --overwrite --working-set 1M --depth 4 -s 4K --rounds 1000 --seconds 0.01
is_noticed() {
  dd if=/dev/zero of=disk bs=1 seek=5000 count=8 conv=notrunc status=none
  has_ended "$started"
}
eventually is_noticed
collect load "$started"
expect_error 1 "wrong data at byte 5000,"

kill -TERM "$server"
collect server "$server"
expect_status 0
run "$program" read "$address" 0 1 --timeout 0.1
expect_error 1 "gave up after 0.1 s"

# Nothing that a server prints lands in its store, which would get the number of a closed stream.
cp disk before
"$program" serve disk --listen "$address" >&- 2>&- &
server=$!
eventually "$program" read "$address" 0 1 >/dev/null 2>&1
run env --ignore-signal=CHLD "$program" load "$address" --overwrite --offset 2M --working-set 1M --depth 4 -s 4K \
  --seconds 0.001 --rounds 1 --against "$heddle bw --local"
expect_status 0
to_full_disk() { "$@" >/dev/full; }
run to_full_disk load --offset 2M -s 4K
expect_error 1 "cannot write to standard output"
cmp --bytes 2M disk before
kill -TERM "$server"
wait "$server"
