#!/usr/bin/env bash
# scripts/test counts truly, names skips and failures, and succeeds only when tests ran and none failed.
# shellcheck source=tests/rigs/mock-project.sh
source "$(dirname "$0")/mock-project.sh"

cat >"$project/meson.build" <<'MESON'
project('mock')
sh = find_program('sh')
test('passes', sh, args: ['-c', 'test -z "$HEDDLE_PROVIDER$FI_PROVIDER"'])
test('skips', sh, args: ['-c', 'echo looking; echo "SKIP: no such rig"; exit 77'])
test('mute', sh, args: ['-c', 'exit 77'])
test('fails', sh, args: ['-c', 'echo ERROR: $((6 * 7)) bytes differ; echo its last words >&2; exit 3'])
test('hangs', sh, args: ['-c', 'exec sleep 60'], timeout: 1)
MESON

expect_summary() { expect_equal "${stdout##*$'\n'}" "$1"; }

HEDDLE_PROVIDER=verbs FI_PROVIDER=udp run "$project/scripts/test" passes skips mute
expect_status 0
expect_contains "$stdout" "skips: no such rig"
expect_contains "$stdout" "mute: no reason given"
expect_summary "1 passed, 0 failed, 2 skipped"

# The log of the run before must not be counted.
run "$project/scripts/test" no-such-test
expect_status 1
expect_contains "${stdout##*$'\n'}" "0 passed"

run "$project/scripts/test" skips
expect_status 1
expect_contains "$stdout" "No test ran."
expect_summary "0 passed, 0 failed, 1 skipped"

run "$project/scripts/test" --no-such-option
expect_status 1
expect_summary "0 passed, 1 failed, 0 skipped"

run "$project/scripts/test"
expect_status 1
expect_contains "$stdout" $'fails: FAIL, status 3\n    ERROR: 42 bytes differ\n    its last words'
expect_contains "$stdout" "hangs: timed out"
expect_summary "1 passed, 2 failed, 2 skipped"

CI=true run "$project/scripts/test" passes skips
expect_status 1
expect_contains "$stdout" "skips: may not skip in CI: no such rig"
expect_summary "1 passed, 1 failed, 0 skipped"
run meson introspect --buildoptions "$project/build"
expect_equal "$(jq -c 'from_entries | [.verbs, .ofi, .werror]' <<<"$stdout")" '["enabled","enabled",true]'

echo "custom_target('broken', output: 'broken', command: ['false'], build_by_default: true)" >>"$project/meson.build"
run "$project/scripts/test" passes
expect_status 1
expect_contains "$stdout" "FAILED the build"
expect_summary "0 passed, 1 failed, 0 skipped"
