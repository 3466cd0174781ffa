#!/usr/bin/env bash
# The Debian packages, unpacked, serve a program and the commands; and the library's own need no RDMA or MPI package.
#
# Usage: debian.sh FOLDER_OF_PACKAGES     `scripts/variants debian` builds them, and runs this.
packages=$(realpath "${1:?usage: debian.sh FOLDER_OF_PACKAGES}")
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"
tree=$(pwd -P)/unpacked

unpack() { for name; do dpkg-deb --extract "$packages/$name"_*.deb "$tree"; done; }

for name in libheddle1 libheddle-dev heddle-plugin-cuda heddle-plugin-shm heddle-plugin-tcp; do
  unpack "$name"
  run dpkg-deb --field "$packages/$name"_*.deb Depends Recommends
  expect_status 0
  for heavy in fabric verbs mpi pmix ofi; do expect_lacks "$stdout" "$heavy"; done
done
run dpkg-deb --field "$packages"/libheddle1_*.deb Depends
expect_contains "$stdout" heddle-plugin-tcp
libdir=$tree/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
build_with_pkg_config "$libdir/pkgconfig"
for program in ./consumer-*; do expect_delivery "$program" "$tree"; done
expect_delivery ./consumer-cpp "$tree" tcp

run cmake -G Ninja -S "$consumer" -B cmake -DCMAKE_PREFIX_PATH="$tree/usr" -DLANGUAGE=CXX -DSOURCE=consumer.cpp
expect_status 0
run cmake --build cmake
expect_status 0
expect_delivery cmake/consumer "$tree"

# The manual's first steps for a provider.
cp -r "$(find "$tree/usr/share/doc" -type d -path '*/examples/provider')" own
PKG_CONFIG_PATH=$libdir/pkgconfig run make -C own
expect_status 0
(cd own && HEDDLE_CONFIG=heddle.toml run ../consumer-c text && expect_equal "$stdout" "seqpacket: text")

run env HEDDLE_PROVIDER=ofi:tcp ./consumer-cpp
expect_status 3
expect_contains "$stderr" "the ofi plugin is missing"
expect_contains "$stderr" "install the package heddle-plugin-ofi"
unpack heddle-plugin-ofi
expect_delivery ./consumer-cpp "$tree" ofi:tcp

unpack libfabric-provider-heddle
run env FI_PROVIDER_PATH="$libdir/libfabric" FI_HEDDLE_IFACE=lo fi_info --provider heddle
expect_status 0
expect_contains "$stdout" "provider: heddle"

unpack heddle-plugin-verbs heddle-tools heddle-softnic
run "$tree/usr/bin/heddle-softnic" -- "$tree/usr/bin/heddle" pingpong --local -P verbs -s 8,64K -n 20 --verify --json
expect_status 0
expect_equal "$(jq -c '[.provider, .results[].verified]' <<<"$stdout")" '["verbs",true,true]'
run ls "$tree"/usr/share/{man/man1/heddle{,-softnic}.1.gz,man/man7/heddle.7.gz} \
  "$tree"/usr/share/{bash-completion/completions/,zsh/vendor-completions/_}heddle{,-softnic}
expect_status 0
