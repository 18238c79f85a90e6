// SPDX-License-Identifier: GPL-2.0
/*
 * When a link pings, gives up, or closes for want of flows. The sign of life is an
 * acknowledgment: a path that lets only small packets through would pass a weaker
 * test for ever. Counting looks, not time, forgives a stall on this side.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "lane/frame.h"
#include "lane/heal.h"
#include "lane/keepalive.h"
#include "base/params.h"
#include "lane/table.h"

#define LOOKS_PER_TIMEOUT	16
#define PING_LOOKS		3
/* No sooner, since on a slow path a frame waits behind whole pieces, which would restart. */
#define BREAK_LOOKS		LOOKS_PER_TIMEOUT
#define DIAL_LOOKS		3
/* An outage may start just before a ping, and end just after a dial has begun. */
#define DEATH_LOOKS		(PING_LOOKS + LOOKS_PER_TIMEOUT + DIAL_LOOKS + 2)
/* A node that talks but never ends a piece would keep pages pinned for ever. */
#define PIECE_LOOKS		(2 * LOOKS_PER_TIMEOUT)

static unsigned long period(void)
{
	return DIV_ROUND_UP(amrdma_timeout(), LOOKS_PER_TIMEOUT);
}

unsigned long amrdma_keepalive_dial_time(void)
{
	return DIAL_LOOKS * period();
}

/* Asks the other node for a frame. If it has forgotten the link, the send fails. */
void amrdma_link_probe(struct amrdma_link *link)
{
	mutex_lock(&link->lock);
	link->flags_due |= AMRDMA_FRAME_PING;
	amrdma_frames_send(link, AMRDMA_BUDGET);
	mutex_unlock(&link->lock);
}

static bool unused(struct amrdma_link *link)
{
	lockdep_assert_held(&link->lock);
	return RB_EMPTY_ROOT(&link->clients) && amrdma_pieces_idle(&link->pieces);
}

static void leave(struct amrdma_link *link)
{
	/* One frame cannot both answer a BYE and say another. */
	if (link->leaving || link->flags_due & AMRDMA_FRAME_STAY || !unused(link))
		return;
	WRITE_ONCE(link->leaving, true);
	link->flags_due |= AMRDMA_FRAME_BYE;
}

/* Takes the flags of a frame, after its messages. */
void amrdma_keepalive_receive(struct amrdma_link *link, u32 flags)
{
	lockdep_assert_held(&link->lock);
	if (flags & AMRDMA_FRAME_PING)
		link->frame_due = true;
	if (flags & AMRDMA_FRAME_STAY) {
		WRITE_ONCE(link->leaving, false);
		link->flags_due &= ~AMRDMA_FRAME_BYE;
		link->peer_leaving = false;
		link->last_used = jiffies;
		wake_up_all(&amrdma_node_wait);
	}
	if (!(flags & AMRDMA_FRAME_BYE))
		return;
	if (link->leaving && !(link->flags_due & AMRDMA_FRAME_BYE)) {
		amrdma_link_kill(link);
		return;
	}
	leave(link);
	link->peer_leaving = link->leaving;
	if (!link->leaving)
		link->flags_due |= AMRDMA_FRAME_STAY;
}

/* For unloading. Returns whether it is worth waiting for the link. */
bool amrdma_link_wind_down(struct amrdma_link *link)
{
	bool busy;

	mutex_lock(&link->lock);
	busy = !unused(link);
	if (!link->local_frame && amrdma_link_running(link)) {
		leave(link);
		amrdma_frames_send(link, AMRDMA_BUDGET);
		busy = true;
	}
	mutex_unlock(&link->lock);
	return busy;
}

static void look(struct amrdma_link *link)
{
	unsigned long idle = msecs_to_jiffies(READ_ONCE(amrdma_idle_ms));

	lockdep_assert_held(&link->lock);
	link->conn_looks++;
	if (++link->looks >= DEATH_LOOKS || amrdma_pieces_look(&link->pieces) > PIECE_LOOKS) {
		pr_notice_ratelimited("giving up the link to %pI6c, which %s\n", link->addr.ip,
				      link->looks >= DEATH_LOOKS ? "is silent" : "moves no data");
		amrdma_link_kill(link);
	} else if (min(link->looks, link->conn_looks) >= BREAK_LOOKS) {
		amrdma_link_break(link);
	} else if (link->looks == PING_LOOKS) {
		link->flags_due |= AMRDMA_FRAME_PING;
	}
	if (time_after(jiffies, link->last_used + idle))
		leave(link);
	amrdma_frames_send(link, AMRDMA_BUDGET);
}

static void keepalive_work(struct work_struct *work)
{
	struct amrdma_link *link = container_of(work, struct amrdma_link, keepalive_work.work);

	mutex_lock(&link->lock);
	look(link);
	mutex_unlock(&link->lock);

	spin_lock_irq(&link->queue_lock);
	if (!amrdma_link_dead(link))
		queue_delayed_work(amrdma_wq, &link->keepalive_work, period());
	spin_unlock_irq(&link->queue_lock);
}

void amrdma_keepalive_init(struct amrdma_link *link)
{
	link->last_used = jiffies;
	INIT_DELAYED_WORK(&link->keepalive_work, keepalive_work);
}

/* For each new connection. The looks go on while there is none. */
void amrdma_keepalive_start(struct amrdma_link *link)
{
	lockdep_assert_held(&link->lock);
	lockdep_assert_held(&link->queue_lock);
	link->conn_looks = 0;
	queue_delayed_work(amrdma_wq, &link->keepalive_work, period());
}
