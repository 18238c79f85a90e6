/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of asking again for pieces after a break. The pieces are those of a get, a put,
 * the put's signal, and another put that is refused at first; then again, so that the
 * server's entries are reused. Each piece must be answered once and truly, a signal raised
 * once and after its data, and no byte written behind it. Each BREAK_ option must fail.
 */
#define PIECES		8
#define ENTRIES		4
#define BREAKS		3

#define is_get(piece)		((piece) % 4 == 0)
#define is_put(piece)		((piece) % 4 == 1)
#define is_signal(piece)	((piece) % 4 == 2)
#define is_refused(piece)	((piece) % 4 == 3)

mtype = { MOVED, REFUSED };

/* A PIECE has no number on the wire: the server counts. This one is for the checks. */
chan asks = [2 * ENTRIES] of { byte };
chan dones = [2 * ENTRIES] of { mtype };

byte asked, answered;
byte served, moved, reported;
byte seen;		/* the most ever served */
mtype answer[ENTRIES];	/* 0 if the piece has to be moved */
byte breaks;

bool arrived[PIECES], raised[PIECES];

active proctype asker()
{
	mtype status;

end:	do
	:: d_step { asked < PIECES && asked - answered < ENTRIES -> asks ! asked; asked++ }
	:: d_step {
		len(dones) ->
		dones ? status;
		assert(answered < asked && (status == REFUSED) == is_refused(answered));
		assert(status == REFUSED || arrived[answered] || raised[answered]);
		answered++;
		status = 0
	}
	od
}

active proctype server()
{
	byte piece;

end:	do
	:: d_step {
		len(asks) ->
		asks ? piece;
		assert(piece == served && served - reported < ENTRIES);
		if
		:: served >= seen ->
			answer[served % ENTRIES] = (is_refused(served) -> REFUSED : 0);
			seen = served + 1
#ifdef BREAK_FORGET_REFUSALS
		:: served < seen && is_refused(served) -> answer[served % ENTRIES] = 0
#endif
		:: else
		fi;
		served++;
		piece = 0
	}
	:: d_step {
		moved < served ->
		if
		:: answer[moved % ENTRIES]
		:: else ->
			if
			:: is_signal(moved) ->
				assert(!raised[moved] && arrived[moved - 1]);
				raised[moved] = true
			:: else ->
				assert(!is_put(moved) || !raised[moved + 1]);
				arrived[moved] = true
			fi;
#ifdef BREAK_FORGET_SIGNALS
			answer[moved % ENTRIES] = (is_put(moved) -> MOVED : 0)
#elif defined(BREAK_READ_AGAIN)
			answer[moved % ENTRIES] = (is_signal(moved) -> MOVED : 0)
#elif defined(BREAK_TRUST_WRITES)
			answer[moved % ENTRIES] = MOVED
#else
			answer[moved % ENTRIES] = (is_get(moved) -> 0 : MOVED)
#endif
		fi;
		moved++
	}
	:: d_step {
		reported < moved ->
		dones ! (answer[reported % ENTRIES] == REFUSED -> REFUSED : MOVED);
		reported++
	}
	od
}

/* From the break to the greetings; link.pml has the steps between. */
active proctype breaker()
{
	byte i;

end:	do
	:: d_step {
		breaks < BREAKS ->
		breaks++;
		do
		:: len(asks) -> asks ? _
#ifndef BREAK_TAKE_RESENT_DONE
		:: len(dones) -> dones ? _
#endif
		:: else -> break
		od;
		/* A WRITE is known to have arrived only once the DONE behind it has. */
		for (i : answered .. PIECES - 1) {
			arrived[i] = arrived[i] && !is_get(i)
		};
		i = 0;
#ifdef BREAK_REMEMBER_ONE_CONNECTION
		seen = served;
#endif
		asked = answered;
		served = answered;
		moved = answered;
		reported = answered
	}
	:: breaks < BREAKS -> breaks = BREAKS
	od
}

active proctype judge()
{
	timeout -> assert(answered == PIECES)
}
