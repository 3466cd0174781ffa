#!/usr/bin/env bash
# Runs the programs of docs/tutorial.md, which must print what it shows.
#
# Usage: tutorial.sh SERVER CLIENT
page=$(readlink -f "$(dirname "$0")/../../docs/tutorial.md")
programs=("$(readlink -f "$1")" "$(readlink -f "$2")")
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/../apps/common.sh"
blocks_of() { awk -v fence='```' -v kind="$1" '$0 == fence { on = 0 } on; $0 == fence kind { on = 1 }' "$page"; }

start server "${programs[0]}" 127.0.0.1:0
server=$started
eventually grep -q 'listening on' server.out
start client "${programs[1]}" "$(sed 's/listening on //' server.out)"
is_backing_up() { grep -q 'under way' client.out || has_ended "$started"; }
eventually is_backing_up
kill -TERM "$server"

collect client "$started"
expect_status 0
expect_equal "$stdout" "$(blocks_of text)"
collect server "$server"
expect_status 0
while read -r line; do expect_contains "$(<kv.prom)" "$line"; done < <(blocks_of prometheus)
