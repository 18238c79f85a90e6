/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of lib/include/amrdma/ring.h and lib/channel: reserve, commit, seal, flush,
 * and the consumer's sleep. Every record must be taken once, whole and in the order
 * reserved, and nobody may be left asleep with work to do. A record is a header and
 * one word. Each BREAK_ option takes out one part of the algorithm, and must fail.
 */
#define WRITERS		2
#define EACH		2
#define BATCHES		2
#ifndef WORDS
#define WORDS		3
#endif

#define COMMITTED	1
#define SEAL		2
#define at(batch, word)	((batch) % BATCHES * WORDS + (word))

byte memory[BATCHES * WORDS];
/* The state word. */
byte batch, used;
bool asleep;

byte freed, reserved, taken;
bool crowded;		/* ring->full; the name is taken */
bool rung, locked;
byte stalled = 255;
byte cursor;		/* with freed, the consumer's place */

#define sealed		(batch > freed || (batch == freed && used >= WORDS))
#define empty		(batch < freed || (batch == freed && used == cursor))

inline drain()
{
	do
	:: memory[at(freed, cursor)] == COMMITTED ->
		d_step {
			assert(memory[at(freed, cursor + 1)] == 10 + taken);
			taken++;
			cursor = cursor + 2
		}
	:: memory[at(freed, cursor)] == SEAL ->
#ifdef BREAK_FREE_BEFORE_CLEARING
		freed++;
		d_step { for (i : 0 .. WORDS - 1) { memory[at(freed - 1, i)] = 0 }; i = 0; cursor = 0 }
#else
#ifndef BREAK_NO_CLEARING
		d_step { for (i : 0 .. WORDS - 1) { memory[at(freed, i)] = 0 }; i = 0 };
#endif
		d_step { cursor = 0; stalled = 255; freed++ }
#endif
	:: else ->
		if
		:: stalled != at(freed, cursor) && sealed -> stalled = at(freed, cursor)
		:: else -> break
		fi
	od
}

/* If the lock is taken, its holder passes the request to the forwarding thread. */
inline send()
{
	if
	:: atomic { !locked -> locked = true }; drain(); locked = false
	:: atomic { locked -> rung = true }
	fi
}

active [WRITERS] proctype writer()
{
	byte done, i, own_batch, own_used, number;
	bool wake;

	do
	:: done == EACH -> break
	:: else ->
		if
		:: crowded -> goto reopen
		:: else
		fi;
		d_step {
			own_batch = batch;
			own_used = used;
			wake = asleep;
			used = used + 2;
			if
			:: used < WORDS -> number = reserved; reserved++
			:: else
			fi
		};
#ifndef BREAK_NO_WAKE
		if
		:: wake -> d_step { asleep = false; wake = false }; rung = true
		:: else
		fi;
#endif
		if
		:: own_used + 2 < WORDS ->
#ifdef BREAK_COMMIT_BEFORE_FILLING
			memory[at(own_batch, own_used)] = COMMITTED;
			memory[at(own_batch, own_used + 1)] = 10 + number;
#else
			memory[at(own_batch, own_used + 1)] = 10 + number;
			memory[at(own_batch, own_used)] = COMMITTED;
#endif
			if
			:: stalled == at(own_batch, own_used) -> send()
			:: skip		/* with no fence, it may miss that */
			fi;
			d_step { done++; own_batch = 0; own_used = 0; number = 0 }
		:: else ->
			if
			:: own_used < WORDS ->
#ifndef BREAK_NO_SEAL
				memory[at(own_batch, own_used)] = SEAL;
#endif
				send()
			:: else
			fi;
reopen:			atomic { own_batch = batch; own_used = used };
			if
			:: own_used < WORDS -> crowded = false
#ifndef BREAK_OPEN_UNFREED
			:: own_used >= WORDS && own_batch + 1 - freed == BATCHES ->
				crowded = true;
				(used < WORDS || batch + 1 - freed < BATCHES);
				goto reopen
#endif
			:: else ->
				if
				:: atomic { batch == own_batch && used == own_used -> batch++; used = 0 };
					crowded = false
				:: else -> goto reopen
				fi
			fi
		fi
	od
}

active proctype flusher()
{
	byte i;

	atomic { !locked -> locked = true };
	drain();
	locked = false
}

/* It ticks only when nothing else can move, so the writers cannot lean on the deadline. */
active proctype forwarder()
{
	byte i;
	bool sleeps;

	do
	:: atomic { !locked -> locked = true };
		drain();
#ifdef BREAK_SLEEP_IN_TWO_STEPS
		sleeps = empty;
		asleep = asleep || sleeps;
#else
		atomic { sleeps = empty; asleep = asleep || sleeps };
#endif
		locked = false;
		if
		:: atomic { rung -> rung = false }
		:: timeout ->
			if
			:: taken == WRITERS * EACH -> break
			:: else -> assert(!sleeps && memory[at(freed, cursor)] != 0)
			fi
		fi
	od
}
