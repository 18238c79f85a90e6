// SPDX-License-Identifier: GPL-2.0
/* The client that tests give to real lanes. It numbers all that it sends, and checks the order. */
#include "client.h"

static struct test_client *next_acceptor;

static struct test_client *client_of(struct amrdma_lane_client *base)
{
	return container_of(base, struct test_client, base);
}

static enum amrdma_reason client_accept(struct amrdma_lane *lane, u64 id,
					const struct amrdma_wire_msg *msg)
{
	struct test_client *client = next_acceptor;

	if (!client)
		return AMRDMA_REASON_NO_PORT;
	next_acceptor = NULL;
	amrdma_client_adopt(&client->base, lane, id);
	return AMRDMA_REASON_NONE;
}

static void piece_ask(struct test_client *client, struct amrdma_frame *frame)
{
	u64 offset = client->asked++ * TEST_PIECE_SIZE;
	const struct amrdma_wire_piece request = {
		.offset = cpu_to_le64(offset),
		.extent = cpu_to_le64(TEST_PIECE_SIZE),
	};
	const struct amrdma_piece piece = {
		.range.region = client->region,
		.range.offset = offset,
		.range.length = TEST_PIECE_SIZE,
		.range.written = client->op == AMRDMA_TRANSFER_GET,
		.context = client,
	};

	if (amrdma_client_ask(&client->base, frame, &piece, client->op, &request))
		client->faults++;
}

/* A lane has only one of these clients, so whatever it adds fits. */
static enum amrdma_verdict client_fill(struct amrdma_lane_client *base, struct amrdma_frame *frame)
{
	struct test_client *client = client_of(base);
	struct amrdma_wire_msg *msg;

	if (client->open_due)
		amrdma_frame_add(frame, AMRDMA_MSG_OPEN, base->id, sizeof(struct amrdma_wire_open));
	client->open_due = false;
	while (client->asked < client->to_ask && amrdma_client_piece_room(base))
		piece_ask(client, frame);
	if (client->sent < client->to_send) {
		msg = amrdma_frame_add(frame, AMRDMA_MSG_ACK, base->id, 0);
		msg->value = cpu_to_le64(client->sent++);
	}
	return client->sent < client->to_send ? AMRDMA_FRAME_FULL : AMRDMA_GO_ON;
}

static enum amrdma_verdict client_receive(struct amrdma_lane_client *base,
					  const struct amrdma_wire_msg *msg)
{
	struct test_client *client = client_of(base);

	if (le64_to_cpu(msg->value) != client->received)
		client->faults++;
	client->received++;
	return AMRDMA_GO_ON;
}

static enum amrdma_status client_resolve_piece(struct amrdma_lane_client *base,
					       const struct amrdma_wire_msg *msg,
					       struct amrdma_piece *piece)
{
	const struct amrdma_wire_piece *request = (const void *)msg->body;
	struct test_client *client = client_of(base);

	client->pieces_resolved++;
	piece->range.region = client->region;
	piece->range.offset = le64_to_cpu(request->offset);
	piece->range.written = msg->flags == AMRDMA_TRANSFER_PUT;
	return amrdma_region_check(client->region, 0, piece->range.offset, piece->range.length);
}

static void client_piece_done(struct amrdma_piece *piece, int error, enum amrdma_status status)
{
	struct test_client *client = piece->context;

	/* Only the end that asked sets a context. */
	if (!client)
		return;
	if (error || status || piece->range.offset != client->pieces_done * TEST_PIECE_SIZE)
		client->faults++;
	client->pieces_repeated += piece->repeated;
	client->pieces_done++;
}

static void client_detached(struct amrdma_lane_client *base, int error)
{
	client_of(base)->error = error;
	client_of(base)->detached = true;
}

static const struct amrdma_client_ops client_ops = {
	.accept = client_accept,
	.fill = client_fill,
	.receive = client_receive,
	.resolve_piece = client_resolve_piece,
	.piece_done = client_piece_done,
	.detached = client_detached,
};

/* The case must call amrdma_client_destroy(). */
void test_client_init(struct kunit *test, struct test_client *client,
		      const struct amrdma_user *user)
{
	KUNIT_ASSERT_EQ(test, amrdma_client_init(&client->base, user, GFP_KERNEL), 0);
}

/* Call while no lane has a client. The next OPEN goes to @acceptor, which may be NULL. */
void test_clients_install(struct test_client *acceptor)
{
	next_acceptor = acceptor;
	amrdma_clients_set_ops(&client_ops);
}
