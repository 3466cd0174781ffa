# shellcheck shell=bash
# What the tests of info and doctor share.
# shellcheck source=tests/apps/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# expect_findings PROVIDER DEVICE LIST: their steps and verdicts are exactly "open ok, port warning".
expect_findings() {
  expect_equal "$(jq -r --arg provider "$1" --arg device "$2" \
    '[.findings[] | select(.provider == $provider and .device == $device) | "\(.step) \(.verdict)"] | join(", ")' \
    <<<"$stdout")" "$3"
  expect_json '.schema == 1 and .ok == all(.findings[]; .verdict != "failed")
    and all(.findings[]; .cause != "" and (.remedy == "") == (.verdict == "ok"))'
}

# expect_finding DEVICE STEP VERDICT CAUSE [REMEDY]: the last two are regular expressions.
expect_finding() {
  expect_json "any(.findings[]; .device == \"$1\" and .step == \"$2\" and .verdict == \"$3\"
    and (.cause | test(\"$4\")) and (.remedy | test(\"${5-}\")))"
}

# expect_device NAME FILTER: for the first that info lists by that name.
expect_device() { expect_json "first(.devices[] | select(.name == \"$1\")) | $2"; }

# shellcheck disable=SC2034
transfers='connect ok, send ok, put ok, get ok'
