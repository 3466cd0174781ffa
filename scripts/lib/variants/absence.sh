# shellcheck shell=bash
# Builds and tests as if some packages were not installed, by hiding their files in a mount namespace.
# shellcheck source=scripts/lib/variants/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# One folder for all these variants, since most of their objects are the same. Ninja rebuilds any whose header has gone.
build=$root/build-absence

# files_to_hide PACKAGE...: those under /usr that removing the packages would take away, their dependants' included.
files_to_hide() {
  local file
  apt-get --simulate remove "$@" | awk '$1 == "Remv" { print $2 }' | xargs dpkg-query --listfiles |
    sed -E 's#^/(bin|sbin|lib)/#/usr&#' | grep '^/usr/' | grep -vE '^/usr/share/(doc|man)/' | sort -u |
    while read -r file; do [[ -d $file && ! -L $file ]] || echo "${file#/usr/}"; done
}

# go_without 'PACKAGE...' ARG...: starts this script again with those arguments, where the packages cannot be seen.
go_without() {
  [[ -z ${PACKAGES_HIDDEN:-} ]] || return 0
  local packages as_root=()
  read -ra packages <<<"$1"
  shift
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  mask=$(mktemp -d)
  trap 'rm -rf "$mask"' EXIT
  files_to_hide "${packages[@]}" >"$mask/list"
  # In an overlay, a device of number 0 hides the file beneath it.
  mkdir "$mask/usr"
  (cd "$mask/usr" && xargs -d '\n' dirname <../list | sort -u | xargs -d '\n' mkdir -p &&
    xargs -d '\n' -I{} mknod {} c 0 0 <../list)
  (($(id -u) == 0)) || as_root=(--map-root-user)
  # shellcheck disable=SC2016
  PACKAGES_HIDDEN=true unshare "${as_root[@]}" --mount \
    sh -c 'mount -t overlay -o "lowerdir=$0:/usr" overlay /usr && exec "$@"' "$mask/usr" "$0" "$@"
  exit
}

# expect_refusal OPTION DEPENDENCY: insisting on the option fails, and names what is missing.
expect_refusal() {
  local log
  rm -rf "$build/refused"
  ! log=$(meson setup "$build/refused" "$root" -D"$1"=enabled 2>&1) || die "-D$1=enabled found $2"
  grep -E "ERROR: Dependency \"$2\" not found" <<<"$log" || die "-D$1=enabled failed for another reason: $log"
}

# expect_build PLUGIN...: with no option to guide it, the build makes these plugins and no others.
expect_build() {
  local plugins
  [[ ! -f $build/meson-private/coredata.dat ]] || meson configure --clearcache "$build"
  configure "${strict_options[@]}" -Doptimization=0
  compile
  # Or the library would load the last variant's plugins.
  ninja -C "$build" -t cleandead
  plugins=$(cd "$build/providers" && find . -name 'heddle-*.so' -printf '%P\n' | cut -d / -f 1 | sort | xargs)
  [[ $plugins == "$*" ]] || die "built the plugins '$plugins', not '$*'"
}

# expect_advice PROVIDER: asking for it fails, and says how to get it.
expect_advice() {
  local log
  ! log=$("$build/apps/heddle/heddle" pingpong --local --provider "$1" 2>&1) || die "$1 works without its plugin"
  grep "Build Heddle with -D$1=enabled" <<<"$log" || die "asking for $1 gave no advice: $log"
}
