/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of who polls a lane's CQ: kernel/lane/poll.c, amrdma_lane_notify() and cq_leave().
 * Processes come and go at any moment, and there is no timer. Each completion must be taken,
 * and only one process may poll at a time. Each BREAK_ option takes out one rule, and must fail.
 */
#define COMPLETIONS	3
#define VISITS		2

/* The device. An event disarms the CQ at once, but its handler runs later. */
byte cq, events;
bool cq_armed;

/* The lane. */
bool present, armed, locked, work_queued;
byte taken, pollers, missed;

inline lane_poll()
{
	atomic { !locked -> locked = true };
	d_step { taken = taken + cq; cq = 0 };
	if
	:: !present ->
#ifndef BREAK_FLAG_AFTER_ARMING
		armed = true;
#endif
		/* With completions waiting, one driver arms the CQ and another does not. */
		atomic {
			missed = cq;
			if
			:: cq_armed = true
			:: missed
			fi
		};
#ifdef BREAK_FLAG_AFTER_ARMING
		armed = true;
#endif
		if
		:: missed ->
#ifndef BREAK_TRUST_A_MISSED_ARMING
			armed = false;
#endif
#ifndef BREAK_IGNORE_MISSED_EVENTS
			work_queued = true;
#endif
			missed = 0
		:: else
		fi
	:: else
	fi;
	locked = false
}

active proctype device()
{
	byte made;

	/* The first poll of a new connection. */
	work_queued = true;
	do
	:: d_step { made < COMPLETIONS -> made++; cq++; events = events + cq_armed; cq_armed = false }
	:: else -> break
	od;
	timeout -> assert(taken == COMPLETIONS)
}

active proctype interrupt()
{
end:	do
	:: atomic { events -> events-- };
#ifndef BREAK_LOOK_BEFORE_CLEARING
		armed = false;
#endif
		if
		:: !present -> work_queued = true
		:: else
		fi;
#ifdef BREAK_LOOK_BEFORE_CLEARING
		armed = false
#endif
	od
}

active proctype worker()
{
end:	do
	:: atomic { work_queued -> work_queued = false }; lane_poll()
	od
}

active [2] proctype waiter()
{
	byte visits;

	do
	:: atomic {
#ifdef BREAK_MANY_POLLERS
		visits < VISITS ->
#else
		visits < VISITS && !present ->
#endif
		present = true; visits++; pollers++; assert(pollers == 1)
	   };
		do
		:: cq -> lane_poll()
		:: break
		od;
		atomic { present = false; pollers-- };
#ifndef BREAK_LEAVE_UNARMED
		if
		:: !armed -> lane_poll()
		:: else
		fi
#endif
	:: break
	od
}
