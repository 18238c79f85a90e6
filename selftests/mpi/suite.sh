# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the suites of others' tests share. A suite runs in a guest, and prints TAP.
#
# Each takes a pattern, to run only the tests that match. PROVIDER=tcp runs them over libfabric's
# tcp provider instead, with those of ./left-out. LIMIT is the seconds that each may take.
top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
suite=$(basename "$0" .suite) pattern=${1:-} count=0
# shellcheck disable=SC2034 # for the suites
fetched=$top/build/selftests/mpi/$suite limit=${LIMIT:-600}
export FI_PROVIDER=${PROVIDER:-amrdma} FI_PROVIDER_PATH=$top/build/lib/libfabric

# Prints why the test $1 is left out, or fails.
reason_for() {
	local name glob reason

	[ "$FI_PROVIDER" = amrdma ] || return 1
	while IFS='|' read -r name glob reason; do
		# shellcheck disable=SC2053 # it is a pattern
		[[ $name = "$suite" && $1 = $glob ]] && echo "$reason" && return
	done <"$top/selftests/mpi/left-out"
	return 1
}

# judge NAME COMMAND...: one result, from the command's status.
judge() {
	local output start=$SECONDS

	[[ $1 =~ $pattern ]] || return 0
	if output=$(reason_for "$1"); then
		[ -n "${AMRDMA_SHORT:-}" ] || echo "# left out: $1. $output"
	elif output=$("${@:2}" 2>&1 </dev/null); then
		echo "ok $((++count)) $suite: $1 ($((SECONDS - start)) s)"
	else
		echo "not ok $((++count)) $suite: $1 ($((SECONDS - start)) s)"
		tail -n 20 <<<"$output" | sed 's/^/# /'
	fi
}

plan() {
	echo "1..$count"
}
