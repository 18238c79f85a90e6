# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For a group's "native" script, which prints a line of TAP for each check.
set -euo pipefail
# shellcheck source=tools/guest/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/guest/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# check NAME COMMAND...
check() {
	if "${@:2}" >"$scratch/output" 2>&1; then
		echo "ok $1"
	else
		# awk ends the last line too, or the verdict would join it and go uncounted.
		tail -n 40 "$scratch/output" | awk '{ print "# " $0 }'
		echo "not ok $1"
	fi
}

# finds ERRORS MODEL [OPTION...]: spin's search ends with that many errors, and not at a limit.
finds() (
	cd "$scratch"
	spin "${@:3}" -a "$2" && cc -O1 -w -DSAFETY -o pan pan.c && ./pan -m100000 >report || exit
	cat report
	grep -q "errors: $1\$" report && ! grep -q 'too small\|out of memory' report
)

model() {
	check "the model ${1##*/} ${*:2}" finds 0 "$@"
}

broken_models() {
	local option options

	mapfile -t options < <(grep -o 'BREAK_[A-Z_]\+' "$1" | sort -u)
	for option in "${options[@]}"; do
		check "the model ${1##*/} fails with $option" finds 1 "$1" "-D$option"
	done
}
