# SPDX-License-Identifier: MIT
# Gives each of kernel-doc's man pages a file in "folder", and moves it to section 3.
/^\.TH/ {
	close(file)
	match($0, /amrdma_[a-z0-9_]*/)
	name = substr($0, RSTART, RLENGTH)
	file = folder "/" name ($0 ~ /"(struct|enum) / ? "_type" : "") ".3"
	$0 = ".TH " name " 3 \"\" amrdma"
}
file { print >file }
