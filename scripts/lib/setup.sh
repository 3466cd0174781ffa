# shellcheck shell=bash disable=SC2034
# What demo, test and lint share: the packages that they need, and the build. All output goes to stderr.

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
root=${root%/scripts/lib}
build=$root/build
cache=${XDG_CACHE_HOME:-~/.cache}/heddle
unpacked_tools=$cache/bin
PATH=$PATH:$unpacked_tools

build_packages=(
  g++ meson ninja-build pkg-config
  libibverbs-dev ibverbs-providers libfabric-dev libssl-dev
  libboost-dev libspdlog-dev libfmt-dev libtomlplusplus-dev libcli11-dev nlohmann-json3-dev libpmix-dev libpcap-dev
)
# Debian describes doctest only to CMake, through which Meson finds it.
test_packages=(
  doctest-dev cmake make jq binutils valgrind ibverbs-utils perftest libfabric-bin libjemalloc2 universal-ctags
  qemu-system-x86 cpio kmod iproute2 nftables xz-utils zstd openmpi-bin libopenmpi-dev groff-base zsh tshark
  nbdkit nbdkit-plugin-dev fio qemu-utils hpcc netpipe-openmpi python3-mpi4py
)
sanitizer_packages=(clang-19 libclang-rt-19-dev llvm-19)
# UCX, for the side-by-side benchmark. Where it is installed, the tests try that too.
lint_packages=(
  clang-format-19 clang-tidy-19 clang-tools-19 libclang-19-dev llvm-19-dev shellcheck git jq libucx-dev ucx-utils
)

say() { printf '%s\n' "$@" >&2; }

has() { command -v "$1" >/dev/null; }

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
  if ! has apt-get || ! has dpkg-query; then
    say "This system has no apt, so nothing is installed. Going on, in the hope that it has what Debian calls:" "  $*"
    return
  fi

  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null) == *" ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if (($(id -u) != 0)); then
    if ! has sudo; then
      say "Packages are missing, and there is no sudo. Run this as root, then try again:" \
        "  apt-get update && apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo)
  fi
  say "Installing missing packages with ${as_root[*]:+sudo }apt-get:" "  ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get -qq update >&2 || true
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 \
    install --no-install-recommends --no-remove "${missing[@]}" >&2; then
    say "apt-get could not install: ${missing[*]}"
    return 1
  fi
}

# Installing the package that has promtool would start a Prometheus server, so only that program is unpacked.
unpack_promtool() (
  ! has promtool && has apt-get || return 0
  local package work
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || return
  # Debian 12 has no package for it alone.
  for package in promtool prometheus; do
    apt-get -qq -o APT::Sandbox::User=root download "$package" 2>/dev/null || continue
    dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && install -D -t "$unpacked_tools" usr/bin/promtool
    return
  done
  say "apt-get could not download promtool."
  return 1
)

# install_from_conda PREFIX PACKAGE...: unless the prefix is there.
install_from_conda() {
  [[ ! -d $1/bin ]] || return 0
  if ! has micromamba; then
    say "micromamba is needed, to install from conda-forge: ${*:2}"
    return 1
  fi
  say "Installing from conda-forge in $1: ${*:2}"
  rm -rf "$1"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# configure [MESON_OPTION...]: options that are not named keep their values.
configure() {
  local again=()
  if ! has meson || ! has ninja; then
    say "The build needs meson and ninja."
    return 1
  fi
  [[ ! -f $build/meson-private/coredata.dat ]] || again=(--reconfigure)
  # Meson's account of what it found matters only when it fails.
  local log
  if ! log=$(meson setup "${again[@]}" "$@" "$build" "$root" 2>&1); then
    say "$log"
    return 1
  fi
}

compile() { ninja -C "$build" >&2; }
