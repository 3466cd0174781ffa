#!/usr/bin/env bash
# Runs the case that has Prometheus's own checker read the metrics page.
#
# Usage: promtool.sh CALLS_TEST
command -v promtool >/dev/null || { echo "SKIP: promtool is not on PATH" && exit 77; }
exec "$1" --test-case='promtool*'
