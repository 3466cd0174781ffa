#!/usr/bin/env bash
# A Meson project fetches Heddle from a git URL, builds and runs with it, and gets nothing that it did not ask for.
#
# It builds the library anew, so only `scripts/variants subproject` runs it.
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"

# A repository of its own, since the source may have changes that are not committed, or come from an archive.
mkdir origin
cp -r "$root"/{meson.build,meson_options.txt,adapters,apps,bench,core,examples,packaging,providers,tests} origin
export GIT_CONFIG_GLOBAL=/dev/null
git -C origin init --quiet --initial-branch=main
git -C origin add .
git -C origin -c user.name=test -c user.email=test@localhost commit --quiet --message=Snapshot

cp -r "$consumer" parent
mkdir parent/subprojects
cat >parent/subprojects/heddle.wrap <<WRAP
[wrap-git]
url = file://$scratch/origin
revision = main

[provide]
dependency_names = heddle
WRAP

# For speed, it has only the providers that need no library, and is not optimised.
run meson setup build parent --force-fallback-for=heddle --buildtype=plain --prefix=/opt --libdir=lib \
  -Dheddle:verbs=disabled -Dheddle:ofi=disabled
expect_status 0
run meson introspect build --targets --tests
expect_equal "$(jq -c '[.targets[] | select(.subproject and .installed).name] | sort' <<<"$stdout")" '["heddle","heddle-cuda","heddle-shm","heddle-tcp"]'
expect_equal "$(jq -c '[.targets[] | select(.subproject and .type == "executable")]' <<<"$stdout")" '[]'
expect_equal "$(jq -c .tests <<<"$stdout")" '[]'

# Naming the programs is enough to get the plugin too.
run ninja -C build consumer-c consumer-cpp
expect_status 0
for program in consumer-c consumer-cpp; do expect_delivery "build/$program" "$(pwd -P)/build/subprojects/heddle"; done

install_and_move build
expect_equal "$(cd "$tree/opt/bin" && echo *)" "consumer-c consumer-cpp"
LD_LIBRARY_PATH=$tree/opt/lib expect_delivery "$tree/opt/bin/consumer-cpp" "$tree"

run meson setup --reconfigure build parent -Dheddle:apps=true
expect_status 0
run meson introspect build --targets
expect_equal "$(jq -c '[.[] | select(.subproject and .type == "executable").name]' <<<"$stdout")" '["heddle"]'
