# shellcheck shell=bash
# A copy of scripts/ in a project with nothing to compile, and stand-ins for the tools that would change the host.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/expect.sh"
unset CI

project="$scratch/a project"
mocks=$scratch/mocks
mkdir "$project" "$mocks"
cp -r "$(dirname "$0")/../../"{scripts,meson_options.txt} "$project"
PATH=$mocks:$PATH

# mock FILE BODY
mock() {
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

mock "$project/scripts/softroce/fetch-guest" 'exit 1'
mock "$mocks/dpkg-query" 'echo install ok installed'
mock "$mocks/apt-get" 'echo "apt-get $*"'
mock "$mocks/sudo" 'echo sudo; exec "$@"'
