# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets $cache
# Fetching Debian's packages into the cache, without installing them.

apt_options=()

# Points apt at private package lists, which need no privilege to refresh.
# With a suite, they hold that suite alone, from the host's own mirror. $2 may be an architecture,
# or "source".
use_lists() {
	local suite=${1:-} dir=$cache/apt/${1:-host}${2:+-$2} type=deb mirror

	[ "${2:-}" != source ] || { type='deb-src' && set -- "$1"; }
	mkdir -p "$dir/lists/partial"
	if [ -n "$suite" ]; then
		use_lists
		# shellcheck disable=SC2016 # apt expands it
		mirror=$(apt-get "${apt_options[@]}" indextargets --format '$(REPO_URI)' \
			'Label: Debian' 'Identifier: Packages' | sed -n 1p)
		[ -n "$mirror" ] || die "apt's sources name no Debian mirror"
		echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
			>"$dir/sources.list"
	fi
	apt_options=(-o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir"
		-o Dir::Cache::pkgcache=pkgcache.bin
		-o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
	[ -z "$suite" ] || apt_options+=(-o "Dir::Etc::SourceList=$dir/sources.list"
		-o Dir::Etc::SourceParts=/dev/null)
	[ -z "${2:-}" ] || apt_options+=(-o "APT::Architecture=$2" -o "APT::Architectures=$2")
	if [ -z "$(find "$dir" -name updated -mtime -1)" ]; then
		apt-get "${apt_options[@]}" -qq update >&2
		touch "$dir/updated"
	fi
}

# The dependencies of package $1 that match $2.
depends() {
	apt-cache "${apt_options[@]}" depends "$1" | awk '$1 == "Depends:" { print $2 }' |
		grep -E "$2" || die "apt knows no package $1; is this Debian 12 with security updates?"
}

version() {
	apt-cache "${apt_options[@]}" show --no-all-versions "$1" | sed -n 's/^Version: //p'
}

unpack() {
	local dir=$1 deb

	shift
	say "Downloading $* into $cache"
	mkdir -p "$dir/debs"
	(cd "$dir/debs" && apt-get "${apt_options[@]}" -qq download "$@" >&2)
	for deb in "$dir"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$dir"
	done
	rm -r "$dir/debs"
}

# cached KEY MAKER ARGUMENT...: prints a folder of the cache, which MAKER fills the first time.
cached() {
	local dir=$cache/${1//[~:]/_}

	if [ ! -e "$dir/ready" ]; then
		rm -rf "$dir"
		mkdir "$dir"
		"$2" "$dir" "${@:3}"
		touch "$dir/ready"
	fi
	echo "$dir"
}
