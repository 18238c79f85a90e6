# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# shellcheck disable=SC2054,SC2154 # the commas are QEMU's; ./run sets the variables
# The virtual machines of ./run. QEMU works in $work and names its files
# relatively, which keeps socket paths short wherever that folder lies.

qemu_pids=()

qemu_add_arm64() {
	emulator=qemu-system-aarch64
	options+=(-machine virt -accel tcg -cpu cortex-a72)
	cmdline+=(console=ttyAMA0)
}

qemu_add_x86() {
	local threads=multi

	emulator=qemu-system-x86_64
	# The default machine routes interrupts with ACPI code that takes KASAN minutes.
	options+=(-machine q35,sata=off,smbus=off)
	cmdline+=(console=ttyS0)
	# /dev/kvm can open and still not work where the CPU lacks these flags.
	if grep -qwE 'vmx|svm' /proc/cpuinfo && [ -r /dev/kvm ] && [ -w /dev/kvm ]; then
		options+=(-accel kvm -cpu host)
	else
		# With more threads than the host has cores, each handover of a spinlock waits for the
		# host's scheduler, and a guest can stall for minutes. One thread takes the CPUs in turn.
		[[ $cpus -le 2 || $cpus -le $(nproc) ]] || threads=single
		options+=(-accel "tcg,thread=$threads" -cpu Westmere,+rdrand)
		# QEMU 7.2's cmpxchg16b can leave rubbish in the flags after an interrupt, and the next
		# interrupt's return then panics. This keeps the kernel from using it.
		cmdline+=(clearcpuid=141)
		# On a busy host a guest can mismeasure its TSC, and its clock then runs many times
		# too fast. An emulated TSC is the host's, which gives two BogoMIPS for each MHz.
		cmdline+=("$(awk '/^bogomips/ { printf "tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo)")
	fi
}

# Each NUMA node gets half of the CPUs and of the memory.
qemu_add_numa() {
	local half=$((memory / 2))

	options+=(-smp "sockets=$cpus"
		-object "memory-backend-ram,id=ram0,size=${half}M"
		-object "memory-backend-ram,id=ram1,size=$((memory - half))M"
		-numa "node,memdev=ram0,cpus=0-$((cpus / 2 - 1))"
		-numa "node,memdev=ram1,cpus=$((cpus / 2))-$((cpus - 1))")
}

# Node1 listens for the others. With two of them, its QEMU is also the hub.
qemu_add_network() {
	local n=$1 socket=addr.type=unix,addr.path=link buffers=''

	if [ "$nodes" = 1 ]; then
		return
	elif [ "$n" != 1 ]; then
		while [ ! -S "$work/link$n" ] && qemu_is_up 1; do
			sleep 0.05
		done
		options+=(-netdev "stream,id=net,server=off,$socket$n")
	elif [ "$nodes" = 2 ]; then
		options+=(-netdev "stream,id=net,server=on,${socket}2")
	else
		options+=(-netdev hubport,id=net,hubid=0)
		for peer in 2 3; do
			options+=(-netdev "stream,id=link$peer,server=on,$socket$peer"
				-netdev "hubport,id=port$peer,hubid=0,netdev=link$peer")
		done
	fi
	# Linux 7.3's rxe frees packets with interrupts off, which warns if they are of a page
	# pool. These buffers are not.
	[ "$kernel" != debug ] || buffers=,mrg_rxbuf=off,host_mtu=9000
	options+=(-device "virtio-net-pci,id=eth0,netdev=net,mac=02:00:00:00:00:0$n,romfile=$buffers")
}

qemu_start() {
	local n=$1 kernel=${kernels[$1]} peer options emulator
	local cmdline=(loglevel=5 printk.time=1 printk.devkmsg=on
		oops=panic panic=-1 mitigations=off tsc=reliable no_timer_check
		cryptomgr.notests numa_balancing=disable maxcpus=1 "amrdma_guest=$n" "$arguments")

	# This turns off SLUB's per-CPU arrays, whose stale pointers hide leaks from kmemleak.
	[ "$kernel" != debug ] || cmdline+=(slab_debug=Z)
	# Lock statistics slow every lock, so a test that reads them turns them on.
	[ "$kernel" != debug ] || cmdline+=(lockdep.lock_stat=0)
	[ "$kernel" != debug ] || cmdline+=(kunit.enable=1)
	# Each node has its own pipe for orders; all report into one.
	mkfifo "$work/node$n.in" "$work/monitor$n.in"
	: >"$work/monitor$n.out"
	ln -s events "$work/node$n.out"
	: >"$work/node$n.log"
	options=(-nodefaults -no-user-config -display none -no-reboot
		-smp "$cpus" -m "$memory"
		-kernel "$kernel/vmlinuz" -initrd "$kernel/initramfs.cpio"
		-serial "file:node$n.log"
		-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
		-device virtio-serial-pci,max_ports=4 -monitor "pipe:monitor$n"
		-chardev file,id=cable,path=events,append=on -device virtserialport,chardev=cable,nr=3
		-chardev "pipe,id=control,path=node$n" -device virtserialport,chardev=control,nr=1)
	if [ "$kernel" = arm64 ]; then qemu_add_arm64; else qemu_add_x86; fi
	options+=(-append "${cmdline[*]}")
	[ -z "$numa" ] || qemu_add_numa
	qemu_add_network "$n"
	if [ "$n" = 1 ] && [ -n "$terminal" ]; then
		options+=(-chardev stdio,id=shell,signal=off,mux=on -echr 29 -serial chardev:shell)
	elif [ "$n" = 1 ]; then
		options+=(-chardev file,id=output,path=output -device virtserialport,chardev=output,nr=2)
	fi
	(
		cd "$work" || exit
		[[ $n = 1 && -n $terminal ]] || exec </dev/null >&2
		# The kernel ends QEMU if the launcher dies too abruptly for its traps.
		exec setpriv --pdeathsig KILL "$emulator" "${options[@]}"
	) <&0 &
	qemu_pids[n]=$!
}

# qemu_plug NODE on|off
qemu_plug() {
	[[ $1$2 =~ ^[1-3](on|off)$ ]] && echo "set_link eth0 $2" 1<>"$work/monitor$1.in"
}

qemu_is_up() {
	kill -0 "${qemu_pids[$1]}" 2>/dev/null
}

qemu_kill_all() {
	local n

	for n in "${!qemu_pids[@]}"; do
		[ -z "${reported[$n.gone]:-}" ] || continue
		kill -KILL "${qemu_pids[n]}" || true
		wait "${qemu_pids[n]}" || true
		reported["$n.gone"]=yes
	done 2>/dev/null
}
