/*
 * SPDX-License-Identifier: GPL-2.0
 *
 * A model of lib/job/recover.c. Any wait may time out at any moment, which stands for every
 * partition and delay. A process may die at any step. Each reads the others' notes in place, so
 * a note comes late or never. The claim is that no two jobs are ever whole and running at once,
 * and that of two running jobs which share a process, one is a part of the other.
 * With TIMELY nothing times out, and every survivor must end in the job of all survivors.
 * Each BREAK_ option takes out one rule, and must fail.
 */
#ifndef N
#define N		3
#endif
#ifdef TIMELY
#define ROUNDS		N
#define late		false
#else
#define ROUNDS		2
#define late		true
#endif
#define ALL		((1 << N) - 1)
#define me		(1 << _pid)
#define count(set)	(((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define first(set)	((set) & 1 -> 0 : ((set) & 2 -> 1 : ((set) & 4 -> 2 : 3)))
#define at(round, process)	(((round) - 1) * N + (process))
#define nested(a, b)	(((a) & (b)) == (a) || ((a) & (b)) == (b))

/* By round and process: sets of processes. */
byte here[ROUNDS], votes[ROUNDS * N], views[ROUNDS * N], adopted[ROUNDS * N], go[ROUNDS];
byte dead, deaths;
byte running[N];	/* the view that it has returned with */

#define later		(round < ROUNDS && here[round] & members)

inline check(other)
{
	for (other : 0 .. N - 1) {
		if
		:: running[other] && !(dead >> other & 1) && !((view | running[other]) & dead) ->
			assert(view & running[other] && nested(view, running[other]))
		:: else
		fi
	}
	other = 0
}

active [N] proctype process()
{
	byte round, leader, members = ALL, known, view, other;

begin:
	atomic {
		running[_pid] = 0;
		leader = 0;
		view = 0;
		if
		:: round == ROUNDS -> assert(late); goto gone
		:: else -> round++; here[round - 1] = here[round - 1] | me
		fi
	}
	do
	:: atomic { !deaths -> goto die }
	:: atomic { later -> goto begin }
	:: atomic { members & dead -> known = dead; members = members & ~dead }
	:: atomic {
		here[round - 1] >> first(members) & 1 || late ->
		do
		:: members >> leader & here[round - 1] >> leader & 1 -> break
		:: leader < _pid && (late || !(members >> leader & 1)) -> leader++
		od;
		votes[at(round, leader)] = votes[at(round, leader)] | me;
		break
	}
	od;
	if
	:: leader != _pid -> goto follow
	:: else
	fi;

	do
	:: atomic { !deaths -> goto die }
	:: atomic { later -> goto begin }
	:: atomic { dead & ~known -> known = dead; members = members & ~dead }
	:: atomic {
		late || (votes[at(round, _pid)] & members) == members ->
		view = votes[at(round, _pid)] & members;
		if
#if defined(BREAK_MAJORITY)
		:: 2 * count(view) >= count(ALL & ~known)
#elif defined(BREAK_CONFIRMED)
		:: 2 * count(view) > count(here[round - 1] & ~known)
#else
		:: 2 * count(view) > count(ALL & ~known)
#endif
		:: else -> assert(late); goto gone
		fi;
		views[at(round, _pid)] = view;
#ifndef BREAK_EXCLUDE
		members = view;
#endif
		adopted[at(round, _pid)] = me;
		break
	}
	od;
	do
	:: atomic { !deaths -> goto die }
	:: atomic { later || late || view & dead -> goto begin }
#ifndef BREAK_ADOPT
	:: atomic { adopted[at(round, _pid)] == view -> go[round - 1] = go[round - 1] | me; goto run_job }
#else
	:: atomic { go[round - 1] = go[round - 1] | me; goto run_job }
#endif
	od;

follow:
	do
	:: atomic { !deaths -> goto die }
	:: atomic { later || late || dead >> leader & 1 -> goto begin }
	:: atomic { views[at(round, leader)] && !(views[at(round, leader)] & me) -> assert(late); goto gone }
	:: atomic {
		!view && views[at(round, leader)] & me ->
		view = views[at(round, leader)];
#ifndef BREAK_EXCLUDE
		members = members & view;
#endif
		adopted[at(round, leader)] = adopted[at(round, leader)] | me
	}
	:: atomic { view && go[round - 1] >> leader & 1 -> goto run_job }
	od;

run_job:
	atomic {
		check(other);
		running[_pid] = view;
		members = members | view & ~known;
		assert(late || (view | dead) == ALL)
	}
end:
	do
	:: atomic { !deaths -> goto die }
	/* The job loses a rank when one dies, or closes its endpoints to recover. */
	:: atomic { view & dead || later || late -> goto begin }
	od;

die:
	deaths++;
gone:
	atomic { dead = dead | me; running[_pid] = 0; round = 0; leader = 0; members = 0; known = 0; view = 0 }
}
