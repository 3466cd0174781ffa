#!/usr/bin/env bash
# T1: a server started with defaults takes its client's size. Usage: client-size.sh PROVIDER [PATH]
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

start_server bw --json
run "$heddle" bw 127.0.0.1 -p "$port" -P "$1" ${2:+--set "verbs.path=$2"} --op put -s 65537 --verify --json
expect_status 0
expect_json "$sound"" and .provider == \"$1\" and [.results[] | .bytes, .verified] == [65537, true]"
measured=$(jq -c '[.op, .depth, .results]' <<<"$stdout")

collect server "$server"
expect_status 0
expect_json "$sound and [.op, .depth, .results] == $measured"
