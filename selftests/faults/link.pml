/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of a link's frames, credits and healing, as Documentation/protocol.rst has
 * them. Each message must arrive once and in order, no frame may find its receives used
 * up, and the link must not stall. Each BREAK_ option takes out one rule, and must fail.
 *
 * A break needs no step of its own: a side gives its connection up, and what it has not
 * taken from it is lost. The other side goes on using it until it does the same.
 */
#define WINDOW		4
#define MESSAGES	(WINDOW + 1)	/* each way; with fewer, no side could starve */
#define BREAKS		2

#define DIALLER		0
#define ACCEPTOR	1
#define peer		(1 - me)

mtype = { DOWN, GREETED, SILENT, UP };

/* To each side: seq, ack, and the message's number or 0. */
chan wire[2] = [WINDOW] of { byte, byte, byte };
byte kept[2 * WINDOW], old_ack[2 * WINDOW];
#define kept_at(seq)	kept[me * WINDOW + (seq) % WINDOW]

mtype state[2] = UP;
byte connection[2];
byte sent[2], acked[2], resent[2], received[2], returned[2];
byte made[2], delivered[2];
bool first_due;
byte breaks;

/* Greetings on their way, as 1 + their "received". An abandoned one may still arrive. */
byte request, reply, late, late_connection;

#define credits		(WINDOW - (sent[me] - acked[me]))
#define owing		(received[me] - returned[me] >= WINDOW / 2)
#define is_first	(me == DIALLER && first_due)
#ifdef BREAK_SPEND_LAST_CREDIT
#define may_spend	(credits >= 1)
#else
#define may_spend	(credits >= 2 || (credits == 1 && owing))
#endif
#define may_send	(state[me] == UP && resent[me] == sent[me] && may_spend)
#define dialling	(me == DIALLER && request)
#define joined		(state[peer] != DOWN && connection[0] == connection[1])

inline transmit(ack)
{
	if
	:: joined ->
		assert(len(wire[peer]) < WINDOW);
		wire[peer] ! resent[me], ack, kept_at(resent[me])
	:: else
	fi;
	returned[me] = ack;
	resent[me]++;
	first_due = first_due && me != DIALLER
}

inline send(message)
{
	kept_at(sent[me]) = message;
#ifdef BREAK_RESEND_WITH_OLD_ACK
	old_ack[me * WINDOW + sent[me] % WINDOW] = received[me];
#endif
	sent[me]++;
	transmit(received[me])
}

inline acknowledge(count)
{
	assert(acked[me] <= count && count <= sent[me]);
	do
	:: acked[me] < count -> kept_at(acked[me]) = 0; acked[me]++
	:: else -> break
	od
}

inline drop_connection()
{
	do
	:: len(wire[me]) -> wire[me] ? _, _, _
	:: else -> break
	od;
	state[me] = DOWN;
	resent[me] = 0;
	returned[me] = 0
}

inline resume(greeting)
{
	acknowledge(greeting - 1);
	greeting = 0;
#ifdef BREAK_NO_RESENDING
	resent[me] = sent[me];
#else
	resent[me] = acked[me];
#endif
	returned[me] = received[me]
}

inline accept(greeting, number)
{
	drop_connection();
	resume(greeting);
	connection[me] = number;
	reply = (joined -> 1 + received[me] : 0);
	state[me] = SILENT
}

active [2] proctype side()
{
	byte me = _pid, seq, ack, message;

end:	do
	:: d_step { may_send && made[me] < MESSAGES -> made[me]++; send(made[me]) }
#ifdef BREAK_NO_FIRST_FRAME
	:: d_step { may_send && owing -> send(0) }
#else
	:: d_step { may_send && (owing || is_first) -> send(0) }
#endif
	:: d_step {
		state[me] == UP && resent[me] < sent[me] ->
#ifdef BREAK_RESEND_WITH_OLD_ACK
		transmit(old_ack[me * WINDOW + resent[me] % WINDOW])
#else
		transmit(received[me])
#endif
	}
	:: d_step {
		(state[me] == UP || state[me] == SILENT) && len(wire[me]) ->
		wire[me] ? seq, ack, message;
		assert(seq == received[me] && received[me] - returned[me] < WINDOW);
		acknowledge(ack);
		received[me]++;
		state[me] = UP;
		if
		:: message -> delivered[me]++; assert(message == delivered[me])
		:: else
		fi;
		seq = 0; ack = 0; message = 0
	}
	:: d_step { me == DIALLER && breaks < BREAKS -> breaks = BREAKS }
	:: d_step {
		/* The first to give a connection up breaks it; the other follows. */
		state[me] != DOWN && (breaks < BREAKS || !(joined || dialling)) ->
		breaks = breaks + (joined || dialling);
		if
		:: dialling -> late = request; late_connection = connection[me]; request = 0
		:: else
		fi;
		reply = 0;
		drop_connection()
	}
	:: d_step {
		me == DIALLER && state[me] == DOWN ->
		connection[me]++;
		request = 1 + received[me];
		state[me] = GREETED
	}
	:: d_step { me == ACCEPTOR && request -> accept(request, connection[DIALLER]) }
	:: d_step {
		me == ACCEPTOR && late ->
		if
#ifndef BREAK_ANY_CONNECTION_NUMBER
		:: late_connection <= connection[me] -> late = 0
#endif
		:: else -> accept(late, late_connection)
		fi;
		late_connection = 0
	}
	:: d_step { me == DIALLER && reply -> resume(reply); state[me] = UP; first_due = true }
	od
}

/* The dialler may forgo the breaks that are left, so none can rescue a link that has stalled. */
active proctype judge()
{
	timeout -> assert(delivered[0] == MESSAGES && delivered[1] == MESSAGES)
}
