#!/usr/bin/env bash
# H9: bw shows what each kind of buffer costs in registrations. Usage: buffers.sh PROVIDER
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

provider=$1
bw=("$heddle" bw --local -P "$provider" -n 12 -t 4)

# expect_cache FILTER: true of every size above the copy limit on verbs. On ofi:tcp nothing is counted.
expect_cache() {
  if [[ $provider == verbs ]]; then
    expect_json "[.results[] | select(.bytes > 65536) | .cache | $1] == [true, true]"
  else
    expect_json 'all(.results[]; .cache == {hits: 0, misses: 0})'
  fi
}

declare -A shared=([reuse]='.hits == 12 and .misses == 1' [fresh]='.hits == 0 and .misses > 12'
  [pool]='.hits == 12 and .misses == 0')
for op in send put get; do
  for buffers in reuse fresh pool; do
    # The larger size is first, so that its registration would cover the smaller.
    run "${bw[@]}" --op "$op" --buffers "$buffers" -s 256K,65537 --json
    expect_status 0
    expect_json "$sound and .buffers == \"$buffers\""
    expect_cache "${shared[$buffers]}"

    run "${bw[@]}" --op "$op" --buffers "$buffers" -s 0,1,5000,256K,65537 --verify --json
    expect_status 0
    expect_json 'all(.results[]; .verified and .iterations == 12) and .results[0].cache == {hits: 0, misses: 0}'
    if [[ $buffers == reuse ]]; then
      expect_cache '.hits >= 9 and .misses == 4'
    else
      expect_cache "${shared[$buffers]}"
    fi
  done
done

run "${bw[@]}" -s 256K
expect_status 0
expect_contains "$stdout" "buffers reuse"
expect_contains "$stdout" "cache hits"
expect_equal "$(tail -n 1 <<<"$stdout" | awk '{ print $6, $7 }')" "$([[ $provider == verbs ]] && echo 12 1 || echo 0 0)"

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
