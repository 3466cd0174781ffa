#!/usr/bin/env bash
# The installed man pages are well formed, and have exactly the subcommands and options that --help lists.
#
# Usage: man-pages.sh BUILD_FOLDER BINDIR MANDIR
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/install/help.sh
source "$root/tests/install/help.sh"

install_and_move "$1"
PATH=$tree$2:$PATH
pages=$tree$3

# entries PAGE SECTION [WORD]: the heads of the section's entries; with WORD, only under subheadings that have it.
entries() {
  awk -v section="$2" -v word="${3:-}" '
    /^\.SH / { inside = $2 == section; wanted = word == "" }
    /^\.SS / { wanted = word == "" || $0 ~ " (" word ")(,| |$)" }
    is_head && inside && wanted
    { is_head = $0 == ".TP" }' "$1" | sed 's/\\f.//g; s/\\-/-/g'
}

for page in "$pages"/man1/* "$pages/man7/heddle.7"; do
  run groff -man -ww -z "$page"
  expect_status 0
  expect_equal "$stderr" ""
done

page=$pages/man1/heddle.1
expect_same "the subcommands in heddle.1" "$(subcommands_of heddle)" "$(entries "$page" SUBCOMMANDS)"
expect_same "the options in heddle.1" "$(options_of heddle)" "$(entries "$page" OPTIONS Without | option_names)"
for subcommand in $(subcommands_of heddle); do
  expect_same "the options of $subcommand in heddle.1" "$(options_of heddle "$subcommand")" \
    "$(entries "$page" OPTIONS "every|$subcommand" | option_names)"
done

if [[ -e $tree$2/heddle-softnic ]]; then
  expect_same "the options in heddle-softnic.1" "$(options_of heddle-softnic)" \
    "$(entries "$pages/man1/heddle-softnic.1" OPTIONS | option_names)"
fi
