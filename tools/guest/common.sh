# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Shared by the scripts in this folder.

# shellcheck disable=SC2034 # for the scripts that source this file
{
	here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
	top=$(cd "$here/../.." && pwd)
	selftest_packages=(gcc g++ libc6-dev make pkgconf liburing-dev libpmix-dev libopenmpi-dev openmpi-bin
		librdmacm-dev libssl-dev jq valgrind libfabric-dev libfabric-bin hpcc)
	guest_packages=(qemu-system-x86 busybox-static cpio iproute2 ibverbs-providers
		liburing-dev libibverbs-dev libpmix-dev pkgconf gcc libc6-dev make)
	# What the groups' native scripts ask for, the packages included.
	native_packages=(spin clang-14 libclang-rt-14-dev dkms man-db udev build-essential debhelper
		dh-dkms cmake procps liblz4-1 rpm)
	cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
	debug_kernel_packages=(flex bison bc libelf-dev)
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/amrdma
}
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# Installs those of the named Debian packages that are missing.
need_packages() {
	local package missing=() sudo=()

	command -v dpkg-query >/dev/null ||
		die "the guests are built from Debian's packages; run this on Debian 12"
	for package; do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	[ "$(id -u)" = 0 ] || sudo=(sudo)
	say "Installing Debian packages${sudo:+ with sudo}: ${missing[*]}"
	# apt fails, rather than waits, while another of these scripts is installing.
	mkdir -p "$cache"
	flock "$cache/install.lock" "${sudo[@]}" apt-get -qq update >&2
	flock "$cache/install.lock" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}
