# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # ../run sets $top, and the launcher sets the AMRDMA_ variables
# The compat group, as part of ../run: follows ./plan in the guests, then puts today's module
# back. Every mix ends with proof of what each node ran, because a mix that silently ran
# today's code alone would pass.
# shellcheck source=selftests/compat/common.sh
. "$top/selftests/compat/common.sh"

declare -A compat_builds=([new]=$top/build)

# compat_parts MIX: sets $command, $library and $module to the paths that MIX stands for.
compat_parts() {
	local ages

	IFS=/ read -ra ages <<<"$1"
	command=${compat_builds[${ages[0]}]}/bin/amrdma
	library=${compat_builds[${ages[1]}]}/lib/libamrdma.so.0
	module=${compat_builds[${ages[2]}]}/module/$AMRDMA_KERNEL/amrdma.ko
}

# compat_exports MIX: a shell command that selects it. LD_LIBRARY_PATH outranks the RUNPATH by
# which a program would find the library of its own build.
compat_exports() {
	local command library module

	compat_parts "$1"
	echo "export PATH='${command%/*}':\"\$PATH\" LD_LIBRARY_PATH='${library%/*}'" \
		"AMRDMA_MODULE='$module' AMRDMA_SHORT=1"
}

# compat_on NODE COMMAND: by the same way as the tests start their processes.
compat_on() {
	if [ "$1" = node1 ]; then
		sh -c "$2"
	else
		"$AMRDMA_RSH" "$1" "$2"
	fi </dev/null
}

# compat_enter MIX1 MIX2: gives node1 and node2 their environments and their modules.
# shellcheck disable=SC2016 # each node expands its own variables
compat_enter() {
	# The processes of earlier tests may still be on their way out.
	local unload='if [ -e /sys/module/amrdma ]; then
		timeout 60 sh -c "until grep -qx 0 /sys/module/amrdma/refcnt; do sleep 0.1; done"
		rmmod amrdma; fi'
	local load='insmod "$AMRDMA_MODULE"'

	eval "$(compat_exports "$1")"
	AMRDMA_COMPAT_EXPORTS=$(compat_exports "$2")
	# Both unload first, so that neither keeps a link to the other's last incarnation.
	compat_on node1 "$unload" && compat_on node2 "$unload && $load" && compat_on node1 "$load"
}

# compat_is_running NODE MIX PROGRAM: asks the loader which command and library it starts, and
# the kernel which module it holds.
compat_is_running() {
	local command library module said id

	compat_parts "$2"
	said=$(compat_on "$1" "exec 2>&1; command -v amrdma
		LD_DEBUG=libs amrdma --version; LD_DEBUG=libs '$3' -l
		od -An -tx1 -j16 /sys/module/amrdma/notes/.note.gnu.build-id | tr -d ' \n'")
	id=$(readelf -n "$module" | sed -n 's/.*Build ID: //p')
	[[ $said = "$command"$'\n'*"calling init: $library"$'\n'*"calling init: $library"$'\n'* &&
		-n $id && $said = *$'\n'"$id" ]] && return
	echo "# expected $command, $library and the module $id, but found:"
	sed -nE '1p; /calling init: .*libamrdma/p; $p' <<<"$said" | awk '{ print "#   " $0 }'
	return 1
}

# compat_leave MIX1 MIX2 PROGRAM
compat_leave() {
	run_check "compat: node1 ran $1" compat_is_running node1 "$1" "$3"
	run_check "compat: node2 ran $2" compat_is_running node2 "$2" "$3"
}

# compat_run_program RELEASE PROGRAM [OPTION...]
compat_run_program() {
	local program test reason without=() aslr=()

	while read -r program test reason; do
		[ "$program" = "$2" ] || continue
		echo "# $program: $test is left out: $reason"
		without+=(-T "$test")
	done < <(compat_lifted "$1")
	# Its lambdas must lie at different addresses in two processes, even in a short run.
	[ "$2" != examples/programs ] || aslr=(setarch "$(uname -m)")
	# The harness obeys the first option that matches a test.
	run_program "compat: $2" "${aslr[@]}" "${compat_builds[old]}/selftests/$2" \
		"${without[@]}" "${@:3}"
}

# compat_job_with_one_old RANK: of three, on this node.
compat_job_with_one_old() {
	LD_LIBRARY_PATH=$top/build/lib timeout 120 "$top/build/bin/amrdma" run -n 3 sh -c "
		[ \$AMRDMA_RANK != $1 ] || export LD_LIBRARY_PATH='${compat_builds[old]}/lib'
		exec '$top/build/selftests/programs/either'"
}

# compat_run_ports MIX1 MIX2 [OPTION...]
compat_run_ports() {
	local program=$top/build/selftests/compat/ports

	run_check "compat: the modules load" compat_enter "$1" "$2"
	run_program "compat: ports of $1 and $2" "$program" "${@:3}"
	compat_leave "$1" "$2" "$program"
}

compat_run_release() {
	local release=$1 lines line words mixes=() last

	compat_builds[old]=$(compat_tree "$release")/build
	mapfile -t lines < <(compat_list plan)
	for line in "${lines[@]}"; do
		read -ra words <<<"$line"
		if [ "${words[0]}" != nodes ]; then
			compat_run_program "$release" "${words[@]}"
			last=${compat_builds[old]}/selftests/${words[0]}
			continue
		fi
		[ ${#mixes[@]} = 0 ] || compat_leave "${mixes[@]}" "$last"
		mixes=("${words[@]:1}")
		echo "# compat with ${release:0:7}: command/library/module are ${mixes[0]} on node1," \
			"${mixes[1]} on node2"
		run_check "compat: the modules load" compat_enter "${mixes[@]}"
	done
	compat_leave "${mixes[@]}" "$last"
	[ "${release:0:7}" = 2ca66e1 ] || return 0
	run_check "compat: an old process 0 rules teams and recovery out" compat_job_with_one_old 0
	run_check "compat: so does another old process" compat_job_with_one_old 2
	compat_run_ports new/new/new new/new/old
	compat_run_ports new/new/old new/new/new -t a_link_does_not_move_to_another_port
}

compat_run() {
	# Local, so that the groups after this one find their environment as it was.
	local -x PATH=$PATH LD_LIBRARY_PATH AMRDMA_MODULE AMRDMA_SHORT AMRDMA_COMPAT_EXPORTS
	local -x AMRDMA_RSH=$top/selftests/compat/rsh
	local release

	if [ -z "${AMRDMA_KERNEL:-}" ]; then
		echo "ok compat # SKIP it replaces the module, so it runs only in the launcher's guests"
		skipped=$((skipped + 1))
		return
	fi
	for release in $(compat_list releases); do
		compat_run_release "$release"
	done
	run_check "compat: today's module loads again" compat_enter new/new/new new/new/new
}
