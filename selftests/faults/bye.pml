/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of BYE and STAY, over frames that arrive once and in order (see link.pml).
 * Once either side has ended the link, a break loses what is in flight, so neither may
 * have a flow by then. A side that asks must get an answer. Each BREAK_ option takes
 * out one rule, and must fail.
 */
#define FLOWS		2	/* that each side opens, one at a time */
#define BYES		2
#define peer		(1 - me)

mtype = { OPEN, ACK, CLOSE, BYE, STAY, OPENING, OPENED };

/* A flow is named by its opener, and by how many that had opened by then. */
chan wire[2] = [12] of { mtype, bit, byte };
mtype flow[4];
byte number[4];
#define at(side, opener)	(2 * (side) + (opener))
#define has_flows(side)		(flow[at(side, 0)] || flow[at(side, 1)])

bool asked[2], questioned[2], stays[2], ended[2];

inline close(opener)
{
	flow[at(me, opener)] = 0;
	wire[peer] ! CLOSE, opener, number[at(me, opener)]
}

inline receive()
{
	wire[me] ? type, opener, id;
	if
	:: type == OPEN ->
		flow[at(me, opener)] = OPENED;
		number[at(me, opener)] = id;
		wire[peer] ! ACK, opener, id
	:: type == ACK -> flow[at(me, opener)] = OPENED
	:: type == CLOSE && number[at(me, opener)] == id -> flow[at(me, opener)] = 0
	:: type == STAY -> assert(asked[me]); asked[me] = false
	:: type == BYE && asked[me] -> ended[me] = true
	:: type == BYE && !asked[me] -> questioned[me] = true; stays[me] = has_flows(me)
	:: else
	fi;
	type = 0; opener = 0; id = 0
}

active [2] proctype side()
{
	byte me = _pid, byes, id;
	mtype type;
	bit opener;

end:	do
	:: d_step {
#ifndef BREAK_OPEN_WHILE_ASKING
		!asked[me] &&
#endif
		!ended[me] && !questioned[me] && !flow[at(me, me)] && number[at(me, me)] < FLOWS ->
		flow[at(me, me)] = OPENING;
		number[at(me, me)]++;
		wire[peer] ! OPEN, me, number[at(me, me)]
	}
	:: d_step { flow[at(me, 0)] == OPENED -> close(0) }
	:: d_step { flow[at(me, 1)] == OPENED -> close(1) }
	:: d_step {
		!ended[me] && !asked[me] && !questioned[me] && !has_flows(me) && byes < BYES ->
		byes++;
		asked[me] = true;
		wire[peer] ! BYE, 0, 0
	}
	:: d_step {
		questioned[me] ->
		questioned[me] = false;
		if
#ifdef BREAK_NO_STAY
		:: stays[me]
#elif defined(BREAK_DECIDE_WHEN_ANSWERING)
		:: has_flows(me) -> wire[peer] ! STAY, 0, 0
#else
		:: stays[me] -> wire[peer] ! STAY, 0, 0
#endif
		:: else -> ended[me] = true; wire[peer] ! BYE, 0, 0
		fi;
		stays[me] = false
	}
	:: d_step { !ended[me] && len(wire[me]) -> receive() }
	od
}

active proctype judge()
{
	if
	:: (ended[0] || ended[1]) && (has_flows(0) || has_flows(1)) -> assert(false)
	:: timeout -> assert(ended[0] == ended[1] && (ended[0] || !(asked[0] || asked[1])))
	fi
}
