// SPDX-License-Identifier: GPL-2.0
/*
 * Where a lane keeps its frames, from their building until they are acknowledged and the device
 * has let go of them. A frame with messages is built in a large buffer, of which a quiet lane has
 * only one. A short frame then moves to a small place, of which there is one for each frame.
 * So a trickle of calls needs no more, and a frame that returns credits never lacks a buffer.
 */
#include <linux/slab.h>

#include "lane/lane.h"

#define SMALL_SIZE	256
/* The buffer that holds the small places. */
#define SMALL		AMRDMA_WINDOW

/* A frame's place must not jump when its number wraps. */
static_assert(!(AMRDMA_KEPT & (AMRDMA_KEPT - 1)));
/* Each frame in the send queue needs a place, and each large buffer a bit of a long. */
static_assert(AMRDMA_SENDS_MAX <= 32 && AMRDMA_KEPT == 32);

static u32 buffer_size(u32 index)
{
	return index == SMALL ? AMRDMA_KEPT * SMALL_SIZE : AMRDMA_FRAME_SIZE;
}

static u32 frame_offset(u32 index, u32 seq)
{
	return index == SMALL ? seq % AMRDMA_KEPT * SMALL_SIZE : 0;
}

/* Takes over @data on success. With no connection, the next one maps it. */
int amrdma_buffers_add(struct amrdma_lane *lane, void *data)
{
	struct amrdma_lane_buffers *buffers = &lane->buffers;
	struct amrdma_qp *qp = amrdma_lane_qp(lane);
	u32 index = 0;

	while (buffers->data[index])
		index++;
	if (qp && amrdma_qp_map_send(qp, index, data, AMRDMA_FRAME_SIZE))
		return -ENOMEM;
	buffers->data[index] = data;
	buffers->unused |= BIT(index);
	buffers->count++;
	return 0;
}

/* On failure too, call amrdma_buffers_free(). */
int amrdma_buffers_alloc(struct amrdma_lane *lane, u32 count)
{
	lane->buffers.data[SMALL] = kzalloc_node(buffer_size(SMALL), GFP_KERNEL, lane->numa_node);
	if (!lane->buffers.data[SMALL])
		return -ENOMEM;
	while (lane->buffers.count < count) {
		void *data = amrdma_frame_alloc(lane->numa_node);

		if (!data)
			return -ENOMEM;
		amrdma_buffers_add(lane, data);
	}
	return 0;
}

void amrdma_buffers_free(struct amrdma_lane *lane)
{
	int i;

	for (i = 0; i <= SMALL; i++)
		kfree(lane->buffers.data[i]);
}

/* For a new connection, before the lane has it. */
int amrdma_buffers_map(struct amrdma_lane *lane, struct amrdma_qp *qp)
{
	int i, err = 0;

	for (i = 0; i <= SMALL && !err; i++) {
		if (lane->buffers.data[i])
			err = amrdma_qp_map_send(qp, i, lane->buffers.data[i], buffer_size(i));
	}
	return err;
}

/* Frees the unused large buffers of a running lane, but leaves it one in all. */
void amrdma_buffers_trim(struct amrdma_lane *lane)
{
	struct amrdma_lane_buffers *buffers = &lane->buffers;

	lockdep_assert_held(&lane->lock);
	while (buffers->unused && buffers->count > 1) {
		u32 index = __fls(buffers->unused);

		amrdma_qp_unmap_send(amrdma_lane_qp(lane), index);
		kfree(buffers->data[index]);
		buffers->data[index] = NULL;
		buffers->unused &= ~BIT(index);
		buffers->count--;
	}
}

/* Takes back the buffers of the frames before @seq. */
void amrdma_buffers_release(struct amrdma_lane *lane, u32 seq)
{
	struct amrdma_lane_buffers *buffers = &lane->buffers;

	lockdep_assert_held(&lane->lock);
	for (; buffers->released != seq; buffers->released++) {
		u32 index = buffers->kept[buffers->released % AMRDMA_KEPT];

		if (index != SMALL)
			buffers->unused |= BIT(index);
	}
}

/* Returns the frame with this number, for the CPU to write. */
struct amrdma_wire_frame *amrdma_buffers_frame(struct amrdma_lane *lane, u32 seq)
{
	u32 index = lane->buffers.kept[seq % AMRDMA_KEPT];

	return amrdma_qp_send_buffer(amrdma_lane_qp(lane), index, frame_offset(index, seq),
				     index == SMALL ? SMALL_SIZE : AMRDMA_FRAME_SIZE);
}

/* Returns a place to build a frame. For a @large one, there must be an unused buffer. */
struct amrdma_wire_frame *amrdma_buffers_begin(struct amrdma_lane *lane, u32 seq, bool large)
{
	lane->buffers.kept[seq % AMRDMA_KEPT] = large ? __ffs(lane->buffers.unused) : SMALL;
	return amrdma_buffers_frame(lane, seq);
}

/* Keeps the frame that was begun, perhaps in another place. Returns where it is. */
struct amrdma_wire_frame *amrdma_buffers_keep(struct amrdma_lane *lane, u32 seq,
					      struct amrdma_wire_frame *frame, u32 size)
{
	u32 index = lane->buffers.kept[seq % AMRDMA_KEPT];

	if (index == SMALL)
		return frame;
	if (size <= SMALL_SIZE)
		return memcpy(amrdma_buffers_begin(lane, seq, false), frame, size);
	lane->buffers.unused &= ~BIT(index);
	return frame;
}

int amrdma_buffers_send(struct amrdma_lane *lane, u32 seq, u32 size)
{
	u32 index = lane->buffers.kept[seq % AMRDMA_KEPT];

	/* There is a small place for each frame, so nothing waits for one to come back. */
	return amrdma_qp_send(amrdma_lane_qp(lane), index, frame_offset(index, seq), size,
			      index != SMALL);
}
