# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Adds up the results of the parts of a run. A part that gives no result, or that exits badly
# without reporting a failure, counts as one failure, so nothing can drop out unseen.

passed=0 failed=0 skipped=0

# totals_demote NAME: copies a part's output with its totals as a comment, so that the run's own
# totals are the only line of that form.
totals_demote() {
	sed -uE "s|^[0-9]+ passed, [0-9]+ failed|# $1: &|"
}

# totals_add NAME LOG STATUS: from the part's own totals, or else from its lines of TAP.
totals_add() {
	local name=$1 log=$2 status=$3 line ok bad skip

	line=$(grep -xE '[0-9]+ passed, [0-9]+ failed(, [0-9]+ skipped)?' "$log" | tail -n 1 || true)
	if [ -n "$line" ]; then
		read -r ok _ bad _ skip _ <<<"$line 0"
	else
		skip=$(grep -c '^ok .*# SKIP' "$log" || true)
		ok=$(($(grep -c '^ok ' "$log" || true) - skip))
		bad=$(grep -c '^not ok ' "$log" || true)
	fi
	if [ "$bad" = 0 ] && { [ "$status" != 0 ] || [ $((ok + skip)) = 0 ]; }; then
		echo "not ok $name: $ok passed and $skip skipped, exit status $status"
		bad=1
	fi
	passed=$((passed + ok)) failed=$((failed + bad)) skipped=$((skipped + skip))
}

# The run's last line, and its verdict.
totals_print() {
	echo "$passed passed, $failed failed, $skipped skipped"
	[ $failed = 0 ]
}
