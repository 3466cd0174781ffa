#!/usr/bin/env bash
# scripts/demo installs only what is missing, says so first, and leaves stdout and the exit status to `heddle compare`.
# shellcheck disable=SC2016 source=tests/rigs/mock-project.sh
source "$(dirname "$0")/mock-project.sh"

echo "project('mock')" >"$project/meson.build"
mkdir -p "$project"/build/apps/{heddle,softnic}
mock "$project/build/apps/heddle/heddle" 'printf "<%s>" "$@"; exit 5'
mock "$project/build/apps/softnic/heddle-softnic" 'shift; exec "$@"'
demo=$project/scripts/demo

run "$demo" -c 'my settings.toml'
expect_status 5
expect_equal "$stdout" "<compare><-c><my settings.toml>"
expect_lacks "$stderr" "apt-get"

mock "$mocks/dpkg-query" 'case $* in *libfmt-dev | *valgrind) exit 1 ;; *) echo install ok installed ;; esac'
mock "$mocks/id" 'echo 1000'
run "$demo"
expect_equal "$stdout" "<compare>"
expect_contains "$stderr" $'Installing missing packages with sudo apt-get:\n  libfmt-dev\nsudo\n'
expect_contains "$stderr" $'--no-remove libfmt-dev\n'

mock "$mocks/id" 'echo 0'
mock "$mocks/apt-get" 'exit 100'
run "$demo"
expect_status 1
expect_lacks "$stderr" "sudo"
expect_contains "$stderr" "could not install: libfmt-dev"

# From here on the mocks are all of PATH, so that a tool can be absent.
for tool in bash dirname readlink; do ln -s "$(command -v "$tool")" "$mocks"; done
mock "$mocks/id" 'echo 1000'
rm "$mocks/sudo"
run env PATH="$mocks" "$demo"
expect_status 1
expect_contains "$stderr" "there is no sudo"
expect_contains "$stderr" "apt-get install libfmt-dev"

rm "$mocks/apt-get"
run env PATH="$mocks" "$demo"
expect_status 1
expect_contains "$stderr" "has no apt"
expect_contains "$stderr" "needs meson and ninja"
