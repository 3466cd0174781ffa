#!/usr/bin/env bash
# A provider that corrupts one byte fails --verify; one that crashes or hangs costs compare only its own row.
# shellcheck source=tests/apps/common.sh
source "$(dirname "$0")/common.sh"

mkdir plugins
ln -s "$HEDDLE_TEST_FAULTY" plugins/heddle-faulty.so
ln -s "$HEDDLE_TEST_INNER" plugins/heddle-ofi.so
export HEDDLE_PLUGIN_PATH=$PWD/plugins

for test in pingpong bw; do
  HEDDLE_TEST_FAULT=flip run "$heddle" "$test" --local -P faulty:tcp -s 2001 -n 200 --verify
  expect_error 1 "the server gave up: verification failed on faulty:tcp: byte 2000 of 2001 in transfer 99"
  HEDDLE_TEST_FAULT=shorten run "$heddle" "$test" --local -P faulty:tcp --op call -s 5001 -n 200 --verify
  expect_error 1 "verification failed on faulty:tcp: byte 5000 of 5001"
  for op in put get; do
    HEDDLE_TEST_FAULT=shorten run "$heddle" "$test" --local -P faulty:tcp --op "$op" -s 2001 -n 200 --verify
    expect_error 1 "byte 2000 of 2001 in transfer 99"
  done
done
HEDDLE_TEST_FAULT=flip run "$heddle" bw --local -P faulty:tcp -s 2001 -n 200 --json
expect_status 0
expect_json '.results[0].verified == false'

# only_one_fails PROVIDER REASON [OTHERS]
only_one_fails() {
  expect_status 1
  expect_json "[.runs[] | .provider, .test] == [(${3:-\"tcp\"}) | ., \"pingpong\", ., \"bw\"]"
  expect_json "[.failed[].provider] == [\"$1\"] and (.failed[0].reason | contains(\"$2\"))"
}
compare=("$heddle" compare -s 2001 -n 200 --rounds 1)

HEDDLE_TEST_FAULT=crash run "${compare[@]}" -P faulty:tcp,tcp --json
only_one_fails faulty:tcp "killed by signal 6"
HEDDLE_TEST_FAULT=hang run "${compare[@]}" -P faulty:tcp,tcp --timeout 2 --json
only_one_fails faulty:tcp "nothing has moved"

HEDDLE_TEST_FAULT=abi run "${compare[@]}" -P faulty,tcp
expect_status 1
expect_contains "$stdout" $'Failed:\n  faulty: the plugin'
expect_contains "$stdout" "2001 B  tcp"

# `auto` loads every bundled plugin, and one of them dies of it.
mv plugins/heddle-faulty.so plugins/heddle-verbs.so
HEDDLE_TEST_FAULT=list run "${compare[@]}" --json
only_one_fails verbs "killed by signal 6" '"shm", "ofi:tcp", "tcp"'
