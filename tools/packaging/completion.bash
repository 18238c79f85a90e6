# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for amrdma. The options come from each command's --help.
_amrdma() {
	local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices=()

	if [ "$COMP_CWORD" = 1 ]; then
		choices=(-W 'serve ping bench check run stat doctor --help --version')
	elif [[ $word = -* ]]; then
		choices=(-W "--help $("$1" "$command" --help 2>/dev/null | grep -o -e '--[a-z]\+' | sort -u)")
	elif [[ $command = bench && $COMP_CWORD = 2 ]]; then
		choices=(-W 'rate array bw lat results put get bulk')
	elif [ "$command" = run ]; then
		choices=(-A command)
	elif [[ $command = @(ping|bench|check|doctor) ]]; then
		choices=(-A hostname)
	fi
	mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}
complete -F _amrdma amrdma
