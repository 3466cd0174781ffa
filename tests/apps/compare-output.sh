#!/usr/bin/env bash
# compare's rounds, its CSV and its page, progress on a terminal, and Ctrl-C.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

quick=("$heddle" compare -P shm -s '8,4K' -n 50)
files() { find . -mindepth 1 ! -name 'std*' -printf '%P\n' | sort | paste -sd' '; }

run "$heddle" compare -P shm -s 4K --json
expect_status 0
expect_lacks "$stderr" round
expect_json ".rounds == 3 and [.runs[].test] == [\"pingpong\", \"bw\"] and all(.runs[]; $sound)"
expect_json 'all(.runs[].results[]; (.rounds | length == 3) and (.rounds | sort[1]) == (.latency_ns.p50 // .messages_per_second))'

run "${quick[@]}" --rounds 2 --csv
expect_equal "$(cut -d, -f1,2,7,11,12,27 <<<"$stdout" | paste -sd' ')" "status,provider,test,bytes,rounds,best \
measured,shm,pingpong,8,2,true measured,shm,pingpong,4096,2,true measured,shm,bw,8,2,true measured,shm,bw,4096,2,true"

run "${quick[@]:0:4}" --op atomic -A swap -b -q 2 -n 50 --rounds 1 --report_gbits
expect_status 0
for part in "swap from" "2 connections a thread, both directions added up" " Gbit/s "; do expect_contains "$stdout" "$part"; done

# The page replaces the file behind a link, keeps its mode, and refers to nothing.
echo earlier >page.html
chmod 640 page.html
ln -s page.html link.html
run "${quick[@]}" --html link.html
expect_status 0
expect_contains "$stdout" "best latency"
expect_equal "$(files) $(stat -c %a page.html) $(readlink link.html)" "link.html page.html 640 page.html"
expect_equal "$(grep -o '<polyline' page.html | wc -l)" 2
expect_contains "$(<page.html)" "<dd>$(uname -n)</dd>"
if grep -Ei '<script|<link|<img|href|src=|url\(|@import|://|&(gt|quot|#39);' page.html; then fail "expected a closed page"; fi

# refused CAUSE OPTION...: before a run that would never end.
refused() {
  run timeout 20 "$heddle" compare -P shm -D 1000 --json "${@:2}"
  expect_error 2 "$1"
  expect_equal "$stdout" ""
}
refused "cannot write absent/page.html: No such file" --html absent/page.html
refused "cannot write .: Is a directory" --html .
refused "cannot write page.html/x: Not a directory" --html page.html/x
refused "expected a file" --html ''
refused "from 1 to 1000" --rounds 0
refused "--csv" --csv
refused "a server has no results" --serve --bind 127.0.0.1 -p 0 --html page.html

echo earlier >stdlog
"${quick[@]}" --rounds 1 --html /dev/stdout >>stdlog
for part in $'earlier\n' 'best latency' '</html>'; do expect_contains "$(<stdlog)" "$part"; done

run "${quick[@]}" --rounds 1 --html /dev/full --json
expect_error 1 "cannot write /dev/full: No space left"
expect_json '.runs | length == 2'

echo earlier >page.html
touch heddle-shm.so
run "${quick[@]}" --html page.html --set "plugin.path=$PWD"
rm heddle-shm.so
expect_error 1 "page.html is not written"
expect_equal "$(files) $(<page.html)" "link.html page.html earlier"

run script -qec "$(printf '%q ' "${quick[@]}" --rounds 2) >table.txt" /dev/null </dev/null
expect_status 0
expect_contains "$stdout" $'\r\e[K 50%  round 2 of 2: bw on shm\r'
expect_lacks "$(<table.txt)" $'\e'

start_server compare --serve -P shm
start client "$heddle" compare "127.0.0.1:$port" -P shm -s 8 -D 0.05 --rounds 1000 --json --html page.html
has_served_thrice() { (($(grep -c serving server.err) >= 3)); }
eventually has_served_thrice
kill -INT "$started"
collect client "$started"
expect_error 130 "results so far"
expect_json ".interrupted and .failed == [] and (.runs | length == 2) and all(.runs[]; $sound)"
expect_equal "$(<page.html)" earlier
