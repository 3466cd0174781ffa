#!/usr/bin/env bash
# H9: bw shows what each kind of buffer costs in registrations. Usage: buffers.sh PROVIDER
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

provider=$1
bw=("$heddle" bw --local -P "$provider" -n 12 -t 4)

# Of each size above the copy limit, with one buffer and with four.
declare -A counts=([reuse]='. == {hits: 12, misses: 1}' [fresh]='.hits == 0 and .misses > 12'
  [pool]='. == {hits: 12, misses: 0}' [shared]='. == {hits: 12, misses: 0}' [reuse--verify]='.hits >= 10 and .misses == 4')

# try OP BUFFERS [--verify]
try() {
  local expected=${counts[$2${3:-}]:-${counts[$2]}}
  [[ $provider == verbs ]] || expected='. == {hits: 0, misses: 0}'
  # The registration of 256K would cover the size that follows it.
  run "${bw[@]}" --op "$1" --buffers "${@:2}" -s 0,1,5000,256K,128K --json
  expect_status 0
  expect_json "$sound and .buffers == \"$2\" and all(.results[]; .verified == (\"${3:-}\" != \"\"))"
  expect_json "[.results[3, 4].cache | $expected] == [true, true] and .results[0].cache == {hits: 0, misses: 0}"
}

for op in send put get; do
  try "$op" fresh --verify
  try "$op" pool --verify
  [[ $provider != shm ]] || try "$op" shared --verify
  # These add nothing where nothing is counted.
  [[ $provider == verbs ]] || continue
  try "$op" reuse --verify
  for buffers in reuse fresh pool; do try "$op" "$buffers"; done
done

for buffers in 'fresh --verify' 'pool --verify' 'reuse --working-set 1700K'; do
  # shellcheck disable=SC2086
  run "${bw[@]}" --op call --buffers $buffers -s 0,5000,256K --json
  expect_status 0
  expect_json '[.results[].iterations] == [12, 12, 12]'
done

run "${bw[@]}" -s 256K
expect_status 0
expect_contains "$stdout" "buffers reuse"
expect_contains "$stdout" "cache hits"
expect_equal "$(tail -n 1 <<<"$stdout" | awk '{ print $6, $7 }')" "$([[ $provider == verbs ]] && echo 12 1 || echo 0 0)"

# Each buffer of a working set is registered once, and the last, which would not fit whole, is not used.
for op in send put get; do
  run "${bw[@]}" --op "$op" -s 256K --working-set 1700K --json
  expect_status 0
  expect_json ".working_set == 1700 * 1024 and (del(.working_set) | $sound)"
  [[ $provider != verbs ]] || expect_json '.results[0].cache.misses == 6'
done
run "${bw[@]}" -s 256K --working-set 255K
expect_error 2 "a working set of 255 KiB is outside the limits"
run "${bw[@]}" --working-set 1M --verify
expect_error 2 "--working-set does not go with --verify"
run "${bw[@]}" --working-set 5G
expect_error 2 "Lower --working-set"

# A server needs a window of fresh buffers to receive, but only one region as a target.
start_server bw -P "$provider" --max-memory 1M --json
client=("$heddle" bw 127.0.0.1 -p "$port" -P "$provider" --buffers fresh -s 256K -t 8 -n 12 --json)
run "${client[@]}"
expect_error 1 "on the server, the run needs 2 MiB of buffers"
run "${client[@]}" --op put
expect_status 0
measured=$(jq -c .results <<<"$stdout")
collect server "$server"
expect_status 0
expect_json ".buffers == \"fresh\" and .results == $measured"
