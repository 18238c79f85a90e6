/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of two flows into one receive ring: kernel/flow/sendq.c, inbox.c and recvring.c,
 * and pass_finish() in lib/recv/progress.c. Each message must be taken once and in
 * order, the ring must not overflow, and nobody may be left waiting. Each BREAK_ option
 * takes out one part of the algorithm, and must fail.
 */
#define RING		3
#define ENTRY_MAX	2
#define MESSAGES	3
/* Offsets count messages, whose sizes alternate. */
#define size(offset)	(1 + ((offset) + me) % 2)
#define upto(offset)	((offset) / 2 * 3 + (offset) % 2 * (1 + me))

mtype = { RUNNING, PAUSED, RESUMING, PAUSE, RESUME };

chan data[2] = [2 * MESSAGES] of { byte };
chan acks[2] = [1] of { mtype, byte, byte };

byte sent[2], acked[2], window[2] = RING;
bool paused[2], dead[2];

mtype state[2] = RUNNING;
byte received[2];
bool ack_due[2], resume_due[2], has_room[2];

chan waiters = [2] of { byte };
byte used, reserved;	/* used is the tail less the head that the kernel can see */
bool need_room, locked;
bool fault = true;	/* a sender may yet die, or reserved room expire too soon */

#define room		(RING - reserved - used)

inline leave(flow)
{
	reserved = reserved - has_room[flow] * ENTRY_MAX;
	has_room[flow] = false;
	if
	:: waiters ?? [eval(flow)] -> waiters ?? eval(flow); need_room = len(waiters) > 0
	:: else
	fi
}

inline put()
{
	used = used + size(received[me]);
	assert(used + reserved <= RING);
	received[me]++;
	state[me] = RUNNING;
	ack_due[me] = true
}

inline resume_flows()
{
	do
	:: len(waiters) && room >= ENTRY_MAX ->
		waiters ? <first>;
		leave(first);
		has_room[first] = true;
		reserved = reserved + ENTRY_MAX;
		state[first] = RESUMING;
		resume_due[first] = true;
		ack_due[first] = true
	:: else -> break
	od;
	first = 0
}

active [2] proctype flow()
{
	byte me = _pid, offset, first;
	bool its_turn;
	mtype flag;

end:	do
	/* The sender. */
	:: d_step {
		!dead[me] && !paused[me] && sent[me] < MESSAGES &&
#ifdef BREAK_NOT_ALWAYS_ONE_MESSAGE
		upto(sent[me] + 1) - upto(acked[me]) <= window[me] ->
#else
		(sent[me] == acked[me] || upto(sent[me] + 1) - upto(acked[me]) <= window[me]) ->
#endif
		data[me] ! sent[me];
		sent[me]++
	}
	:: d_step {
		len(acks[me]) ->
		acks[me] ? flag, offset, window[me];
		assert(acked[me] <= offset && offset <= sent[me]);
		acked[me] = offset;
		paused[me] = flag == PAUSE;
#ifndef BREAK_NO_GOING_BACK
		sent[me] = (flag == RESUME -> offset : sent[me]);
#endif
		window[me] = (offset == MESSAGES -> 0 : window[me]);
		flag = 0; offset = 0
	}
	:: d_step { me == 0 && paused[me] && fault -> dead[me] = true; fault = false }

	/* The receiver. */
	:: d_step {
		ack_due[me] && !len(acks[me]) && !locked ->
		flag = (state[me] == PAUSED -> PAUSE : (resume_due[me] -> RESUME : 0));
		acks[me] ! flag, received[me], (len(waiters) -> 0 : room);
		ack_due[me] = false;
		resume_due[me] = false;
		flag = 0
	}
	:: atomic {
		len(data[me]) && !locked ->
		data[me] ? offset;
		if
		:: state[me] == PAUSED -> offset = 0; goto end
#ifndef BREAK_TAKE_ANY_OFFSET
		:: state[me] == RESUMING && offset != received[me] -> offset = 0; goto end
#endif
		:: else -> assert(offset == received[me]); offset = 0
		fi;
		its_turn = has_room[me] || !len(waiters);
		leave(me);
		if
		:: its_turn && room >= size(received[me]) -> put(); its_turn = false; goto end
		:: else -> locked = true
		fi
	};
		/* The process runs between these steps of claim(). */
		d_step { waiters ! me; need_room = true };
		d_step {
			if
#ifndef BREAK_NO_SECOND_LOOK
			:: its_turn && room >= size(received[me]) -> leave(me); put()
#endif
			:: else -> state[me] = PAUSED; ack_due[me] = true
			fi;
			its_turn = false;
			locked = false
		}

#ifndef BREAK_NO_EXPIRY
	:: d_step {
		has_room[me] && !locked && (dead[me] || fault) ->
		fault = false;
		leave(me);
		resume_flows()
	}
#endif
	od
}

/* It sleeps while the ring is empty. */
active proctype process()
{
	byte taken, first;
	bool wanted;

end:	do
	:: atomic {
		used ->
		if
		:: taken = used
		:: taken = 1
		fi
#ifndef BREAK_NO_FENCE
		; used = used - taken; taken = 0
#endif
	};
		wanted = need_room;
#ifdef BREAK_NO_FENCE
		d_step { used = used - taken; taken = 0 };
#endif
		if
		:: d_step { wanted && !locked -> wanted = false; resume_flows() }
		:: !wanted
		fi
	od
}

/* Some runs have no fault, so that no flow can lean on the expiry of its room. */
active proctype judge()
{
	fault = false;
	timeout -> assert((dead[0] || acked[0] == MESSAGES) && acked[1] == MESSAGES)
}
