/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of the commit word and the deadline timer: lib/send/pack.h and kernel/dev/submit.c.
 * The process's stores wait in a buffer, which its loads overtake. All that is assumed
 * is that a store is visible after a system call, or a whole tick. Each call must be
 * sent once, whole and in order. Each BREAK_ option takes out one part, and must fail.
 */
#define CALLS		4
#define SLOT		2	/* calls; there is one slot, which is used again */

/* The shared memory. Descriptors alternate, so an odd tail means an open slot. */
#define COMMIT		0
#define SEND_TAIL	1
#define RECORD		2
byte memory[RECORD + SLOT];
bool need_wakeup = true;

chan buffer = [8] of { byte, byte };
byte overdue;		/* stores that were in the buffer when the timer was started */

mtype = { STOPPED, RUNNING, LAST_LOOK };
mtype state = STOPPED;
bool armed, busy, locked;	/* busy is submit->active; the name is taken */
byte head, taken, sent;

inline refresh()
{
	do
	:: taken < memory[COMMIT] ->
		sent++;
		assert(memory[RECORD + taken] == sent);
		taken++;
		busy = true
	:: else -> break
	od
}

inline take_descriptors()
{
	do
	:: head < memory[SEND_TAIL] ->
#ifndef BREAK_SEAL_WITHOUT_LOOKING
		if
		:: head % 2 -> refresh()
		:: else
		fi;
#endif
		taken = 0;
		head++;
		busy = true
	:: else -> break
	od
}

inline take_open_slots()
{
	if
	:: head % 2 -> refresh()
	:: else
	fi
}

inline start_timer()
{
	armed = true;
	overdue = len(buffer)
}

inline doorbell(open_slots)
{
	d_step {
		!len(buffer) && !locked ->
		take_descriptors();
		if
		:: open_slots -> take_open_slots()
		:: else
		fi;
		if
		:: head % 2 ->
#ifndef BREAK_NO_RESTART
			armed = armed || state == STOPPED;
#endif
			state = RUNNING;
			need_wakeup = false
		:: else
		fi
	}
}

active proctype process()
{
	byte calls, tail, used;
	bool wake;

	do
	:: calls < CALLS && tail % 2 == 0 && head == tail ->
#ifndef BREAK_NO_ZEROING
		buffer ! COMMIT, 0;
#endif
		d_step { tail++; used = 0; buffer ! SEND_TAIL, tail }
	:: calls < CALLS && tail % 2 && used < SLOT ->
		d_step { calls++; used++ };
#ifdef BREAK_LOAD_BEFORE_COMMIT
		wake = need_wakeup;
#endif
#ifdef BREAK_COMMIT_BEFORE_RECORD
		buffer ! COMMIT, used;
		buffer ! RECORD + used - 1, calls;
#else
		buffer ! RECORD + used - 1, calls;
		buffer ! COMMIT, used;
#endif
#ifndef BREAK_LOAD_BEFORE_COMMIT
		wake = need_wakeup;
#endif
		if
		:: wake -> doorbell(true); wake = false
		:: else
		fi
	:: tail % 2 && used ->
		d_step { tail++; buffer ! SEND_TAIL, tail };
		doorbell(false)
	/* It may stop after any call, and never enter the library again. */
	:: true -> break
	od;
	timeout -> assert(sent == calls)
}

active proctype processor()
{
	byte address, value;

end:	do
	:: d_step {
		len(buffer) ->
		buffer ? address, value;
		memory[address] = value;
		overdue = (overdue -> overdue - 1 : 0);
		address = 0; value = 0
	}
	od
}

active proctype timer()
{
end:	do
	:: d_step { armed && !overdue -> armed = false; locked = true; take_descriptors() };
		/* A tick that is out of budget lets a doorbell in between its steps. */
		locked = false;
		d_step { locked = true; take_open_slots() };
		if
		:: state == LAST_LOOK -> state = STOPPED
		:: state == RUNNING && busy -> d_step { busy = false; start_timer() }
		:: state == RUNNING && !busy ->
#ifdef BREAK_NO_LAST_LOOK
			state = STOPPED;
			need_wakeup = true
#elif defined(BREAK_NO_BARRIER)
			state = LAST_LOOK;
			d_step { start_timer() };
			need_wakeup = true
#else
			state = LAST_LOOK;
			need_wakeup = true;
			d_step { start_timer() }
#endif
		fi;
		locked = false
	od
}
