/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of credits while windows change, and while a side has one large buffer:
 * kernel/lane/window.c and frame.c. link.pml has the healing. No frame may find the receives
 * used up, and the lane must not stall. Each BREAK_ option takes out one rule, and must fail.
 *
 * Frames are counted from the oldest that is not acknowledged, which keeps the search small.
 */
#define LEAST		4
#define GROWN		6
#define MOST		7
#define CHANGES		2	/* between quiet and busy */

#define peer		(1 - me)

/* To each side: the frames that it acknowledges, the window, and PING. */
chan wire[2] = [MOST + 1] of { byte, byte, bool };

byte receives[2] = LEAST, told[2] = LEAST, window[2] = LEAST;
byte unacked[2], owed[2];
/* The large buffer is free once this many more frames are acknowledged. */
byte held[2];
bool wants[2] = true, due[2], ping[2], starved[2];
bool busy, few_buffers;
byte changes;

#ifdef BREAK_OWE_BY_THE_LARGEST_WINDOW
#define owing		(owed[me] >= GROWN)
#else
#define owing		(owed[me] >= told[me] / 2)
#endif
#define credits		(window[me] - unacked[me])
#define may_spend	(credits >= 2 || (credits == 1 && owing))

inline send()
{
	assert(len(wire[peer]) < receives[peer]);
	wire[peer] ! owed[me], receives[me], ping[me];
	owed[me] = 0;
	told[me] = receives[me];
	unacked[me]++;
	due[me] = false;
	ping[me] = false
}

inline receive()
{
	wire[me] ? acked, its_window, pinged;
	assert(owed[me] < told[me]);
	unacked[me] = unacked[me] - acked;
	held[me] = (held[me] > acked -> held[me] - acked : 0);
#ifdef BREAK_KEEP_THE_LARGEST_WINDOW
	window[me] = (its_window > window[me] -> its_window : window[me]);
#else
	window[me] = its_window;
#endif
	owed[me]++;
	due[me] = due[me] || pinged;
	if
#ifdef BREAK_SHRINK_FOR_EACH_FRAME
	:: !busy && receives[me] > LEAST ->
#else
	:: !busy && receives[me] > LEAST && receives[me] >= told[me] ->
#endif
		receives[me]--;
		ping[me] = ping[me] || receives[me] > LEAST
	:: else
	fi;
	acked = 0; its_window = 0; pinged = false
}

proctype side(byte me)
{
	byte acked, its_window;
	bool pinged;

end:	do
	:: atomic {
		wants[me] && may_spend && !held[me] ->
		starved[me] = false;
		send();
		/* A short frame leaves the large buffer free. Any may be the last. */
		if
		:: me == 1 && few_buffers -> held[me] = unacked[me]
		:: wants[me] = false
		:: skip
		fi
	}
#ifndef BREAK_NO_PING_FOR_A_BUFFER
	:: d_step { wants[me] && held[me] && !starved[me] -> starved[me] = true; ping[me] = true }
#endif
	:: d_step { may_spend && (owing || due[me] || ping[me]) -> send() }
	:: d_step { len(wire[me]) -> receive() }
	:: d_step { me == 0 && changes < CHANGES -> changes++; busy = !busy }
	:: d_step { me == 0 && changes < CHANGES -> changes = CHANGES }
	:: d_step { me == 0 && busy && receives[me] < GROWN -> receives[me] = GROWN; due[me] = true }
	od
}

init
{
	atomic {
		if
		/* Side 0 grows and shrinks, while side 1 has one large buffer. */
		:: few_buffers = true
		/* Both sides shrink at once. */
		:: changes = CHANGES;
			receives[0] = MOST; told[0] = MOST; window[0] = MOST;
			receives[1] = MOST; told[1] = MOST; window[1] = MOST
		fi;
		run side(0);
		run side(1)
	};
	timeout -> assert(!wants[0] && !wants[1])
}
