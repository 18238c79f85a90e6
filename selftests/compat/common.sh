# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # the scripts that source this file set $top
# Reads this folder's lists, for ./build on the host and for ./group.sh in the guests.

# compat_list NAME: its lines, without the comments and the blank ones.
compat_list() {
	sed -E '/^\s*(#|$)/d' "$top/selftests/compat/$1"
}

# compat_lifted RELEASE: PROGRAM TEST REASON, for each of its tests that is left out.
compat_lifted() {
	compat_list lifted | sed -nE "s/^${1:0:7}\s+//p"
}

# compat_tree RELEASE: where it is unpacked and built.
compat_tree() {
	echo "$top/build/compat/${1:0:7}"
}
