/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of waking the receiver of a shared ring: kernel/flow/shared.c, lib/send/shared.c and
 * lib/recv/shared.c. Every call that the sender flushes must run, with no timer's help. The
 * sender's timer only clears the flag. Each BREAK_ option takes out one rule, and must fail.
 */
#define CALLS	3

byte committed, notices, seen, ran;
bool need_doorbell = true, on_queue, woken, locked;

inline receiver_wake()
{
	atomic { !locked -> locked = true };
	if
	:: need_doorbell ->
		if
		:: !on_queue ->
			need_doorbell = false;
#ifndef BREAK_CLEAR_WITHOUT_LOOKING_AGAIN
			if
			:: on_queue -> need_doorbell = true
			:: else
			fi
#endif
		:: else
		fi;
#ifndef BREAK_NEVER_WAKE
		if
		:: notices != seen -> d_step { woken = woken || on_queue }
		:: else
		fi
#endif
	:: else
	fi;
	locked = false
}

active proctype sender()
{
	do
	:: committed < CALLS ->
		committed++;
#ifndef BREAK_FLAG_BEFORE_NOTICE
		notices++;
#endif
		if
		:: need_doorbell ->
#ifdef BREAK_FLAG_BEFORE_NOTICE
			notices++;
#endif
			receiver_wake()
		:: else ->
#ifdef BREAK_FLAG_BEFORE_NOTICE
			notices++
#endif
			skip
		fi
	:: else -> break
	od;
	timeout -> assert(ran == CALLS)
}

active proctype timer()
{
	receiver_wake()
}

active proctype receiver()
{
	byte count;

	do
	:: notices != seen ->
		count = notices;
		ran = committed;
#ifdef BREAK_SEE_LATER_NOTICES
		count = notices;
#endif
		seen = count
	:: else ->
		/* poll() */
		on_queue = true;
#ifndef BREAK_SLEEP_UNARMED
		need_doorbell = true;
#endif
		if
		:: notices != seen
		:: else ->
end:			woken
		fi;
		d_step { on_queue = false; woken = false }
	od
}
