// SPDX-License-Identifier: GPL-2.0
/* The libfabric provider, through libfabric's own interface. */
#include <poll.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <sys/resource.h>

/* libfabric's macro has the name of one of the tests' functions. */
#undef count_of

#include "../lib/test.h"

#define NAME_SIZE	64
#define ANY_TAG		UINT64_MAX

struct end {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx, *rx;
	struct fid_cntr *sent;
	struct fid_ep *ep;
	char name[NAME_SIZE];
	fi_addr_t other;
};

static int info_get(uint64_t caps, enum fi_ep_type type, struct fi_info **info)
{
	struct fi_info *hints;
	int err;

	setenv("FI_PROVIDER_PATH", built("lib/libfabric"), 1);
	setenv("FI_PROVIDER", "amrdma", 1);
	hints = fi_allocinfo();
	hints->caps = caps;
	hints->ep_attr->type = type;
	err = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	return err;
}

static void end_open(struct end *end)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	size_t size = sizeof(end->name);
	struct fi_info *info;

	CHECK_OK(info_get(FI_MSG | FI_TAGGED | FI_DIRECTED_RECV, FI_EP_RDM, &info));
	CHECK_OK(fi_fabric(info->fabric_attr, &end->fabric, NULL));
	CHECK_OK(fi_domain(end->fabric, info, &end->domain, NULL));
	CHECK_OK(fi_av_open(end->domain, &(struct fi_av_attr) {}, &end->av, NULL));
	CHECK_OK(fi_cq_open(end->domain, &cq, &end->tx, NULL));
	CHECK_OK(fi_cq_open(end->domain, &cq, &end->rx, NULL));
	CHECK_OK(fi_cntr_open(end->domain, &(struct fi_cntr_attr) {}, &end->sent, NULL));
	CHECK_OK(fi_endpoint(end->domain, info, &end->ep, NULL));
	CHECK_OK(fi_ep_bind(end->ep, &end->av->fid, 0));
	CHECK_OK(fi_ep_bind(end->ep, &end->tx->fid, FI_TRANSMIT));
	CHECK_OK(fi_ep_bind(end->ep, &end->rx->fid, FI_RECV));
	CHECK_OK(fi_ep_bind(end->ep, &end->sent->fid, FI_SEND));
	CHECK_OK(fi_enable(end->ep));
	CHECK_OK(fi_getname(&end->ep->fid, end->name, &size));
	fi_freeinfo(info);
}

static void end_close(struct end *end)
{
	CHECK(fi_close(&end->rx->fid) == -FI_EBUSY && fi_close(&end->domain->fid) == -FI_EBUSY);
	CHECK(!fi_close(&end->ep->fid) && !fi_close(&end->sent->fid) && !fi_close(&end->rx->fid));
	CHECK(!fi_close(&end->tx->fid) && !fi_close(&end->av->fid));
	CHECK(!fi_close(&end->domain->fid) && !fi_close(&end->fabric->fid));
}

static fi_addr_t end_insert(struct end *end, const char *name)
{
	fi_addr_t address;

	CHECK(fi_av_insert(end->av, name, 1, &address, 0, NULL) == 1);
	return address;
}

/* The next entry, or error. @other makes progress meanwhile. */
static struct fi_cq_err_entry next(struct fid_cq *cq, struct end *other)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct fi_cq_err_entry entry = {};
	ssize_t ret;

	while ((ret = fi_cq_sread(cq, &entry, 1, NULL, other ? 0 : PATIENCE_MS)) == -FI_EAGAIN) {
		CHECK(other && now_ms() < deadline);
		fi_cntr_read(other->sent);
	}
	CHECK(ret == 1 || (ret == -FI_EAVAIL && fi_cq_readerr(cq, &entry, 0) == 1));
	return entry;
}

static void post(struct end *end, void *data, size_t size, fi_addr_t from, uint64_t tag)
{
	CHECK(!fi_trecv(end->ep, data, size, NULL, from, tag, tag == ANY_TAG ? ANY_TAG : 0, data));
}

static void tell(struct end *from, struct end *to, const void *data, size_t size, uint64_t tag)
{
	ssize_t ret;

	while ((ret = fi_tsenddata(from->ep, data, size, NULL, ~tag, from->other, tag, NULL)) ==
	       -FI_EAGAIN) {
		if (to)
			fi_cntr_read(to->sent);
	}
	CHECK(!ret);
}

FIXTURE(ends) {
	struct end a, b;
};

FIXTURE_SETUP(ends)
{
	end_open(&self->a);
	end_open(&self->b);
	self->a.other = end_insert(&self->a, self->b.name);
	self->b.other = end_insert(&self->b, self->a.name);
}

FIXTURE_TEARDOWN(ends)
{
	end_close(&self->a);
	end_close(&self->b);
}

#define ENDS_TEST(name)	TEST_F_TIMEOUT(ends, name, TIMEOUT_S)

ONCE_TEST(it_offers_only_what_it_does)
{
	struct fi_info *info;

	ASSERT_EQ(-FI_ENODATA, info_get(FI_RMA, FI_EP_RDM, &info));
	ASSERT_EQ(-FI_ENODATA, info_get(FI_TAGGED | FI_HMEM, FI_EP_RDM, &info));
	ASSERT_EQ(-FI_ENODATA, info_get(FI_MSG, FI_EP_MSG, &info));
	ASSERT_EQ(0, info_get(0, FI_EP_UNSPEC, &info));
	ASSERT_STREQ("amrdma", info->fabric_attr->prov_name);
	ASSERT_EQ(FI_TAGGED, info->caps & (FI_TAGGED | FI_RMA | FI_ATOMIC));
	fi_freeinfo(info);
}

/* As a plain user, who may lock no memory at all. */
ENDS_TEST(any_size_arrives_whole_early_or_late_or_is_cut_short)
{
	static const size_t sizes[] = { 0, 1, 2001, 16000, 16001, 16193, 9 * MIB };
	static uint64_t out[9 * MIB / 8], in[9 * MIB / 8 + 1];

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) {}));
	ASSERT_TRUE(geteuid() || !setuid(65534));
	for (size_t i = 0; i < 3 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i / 3], room = i % 3 == 2 ? size / 2 : size;
		struct fi_cq_err_entry entry;

		fill_numbered(out, size, i);
		memset(in, 0, size + 1);
		if (i % 3)
			post(&self->b, in, room, self->b.other, i);
		tell(&self->a, &self->b, out, size, i);
		if (i % 3 == 0) {
			ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(self->b.rx, &entry, 1, NULL, 50));
			post(&self->b, in, room, FI_ADDR_UNSPEC, i);
		}
		entry = next(self->b.rx, &self->a);
		ASSERT_EQ(room < size ? FI_ETRUNC : 0, entry.err);
		ASSERT_TRUE(entry.len == room && entry.olen == size - room &&
			    entry.op_context == in);
		ASSERT_TRUE(entry.tag == i && entry.data == ~i);
		ASSERT_EQ(FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA, entry.flags);
		ASSERT_TRUE(!memcmp(in, out, room) && !((char *)in)[room]);
		ASSERT_EQ(0, next(self->a.tx, &self->b).err);
		ASSERT_EQ(i + 1, fi_cntr_read(self->a.sent));
	}
}

ENDS_TEST(the_earliest_receive_that_fits_gets_the_message)
{
	fi_addr_t nobody = end_insert(&self->b, self->b.name);
	char in[5];

	post(&self->b, &in[0], 1, nobody, 7);
	post(&self->b, &in[1], 1, self->b.other, 8);
	post(&self->b, &in[2], 1, FI_ADDR_UNSPEC, 7);
	post(&self->b, &in[3], 1, self->b.other, ANY_TAG);
	post(&self->b, &in[4], 1, FI_ADDR_UNSPEC, ANY_TAG);
	for (int i = 2; i < 5; i++) {
		tell(&self->a, &self->b, "x", 1, 7);
		ASSERT_EQ(&in[i], next(self->b.rx, &self->a).op_context);
	}
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, fi_cancel(&self->b.ep->fid, &in[i]));
		ASSERT_EQ(FI_ECANCELED, next(self->b.rx, &self->a).err);
	}
}

static struct fi_cq_err_entry look(struct end *end, struct end *other, struct iovec iov,
				   uint64_t flags)
{
	static struct fi_context context;

	CHECK(!fi_trecvmsg(end->ep, &(struct fi_msg_tagged) {
		&iov, NULL, 1, FI_ADDR_UNSPEC, .tag = 5, .context = &context }, flags));
	return next(end->rx, other);
}

ENDS_TEST(peek_claim_and_discard)
{
	static char out[100000] = "first", in[sizeof(out)];
	const struct iovec none = {}, all = { in, sizeof(in) };
	struct end *a = &self->a, *b = &self->b;

	ASSERT_EQ(FI_ENOMSG, look(b, a, none, FI_PEEK).err);
	tell(a, b, out, sizeof(out), 5);
	tell(a, b, out, sizeof(out) - 1, 5);
	tell(a, b, "third", 6, 5);
	tell(a, b, "", 0, 6);
	post(b, in, 0, b->other, 6);
	ASSERT_EQ(6, next(b->rx, a).tag);
	ASSERT_EQ(sizeof(out), look(b, a, none, FI_PEEK).len);
	ASSERT_EQ(sizeof(out), look(b, a, none, FI_PEEK | FI_CLAIM).len);
	ASSERT_EQ(0, look(b, a, none, FI_PEEK | FI_DISCARD).err);
	ASSERT_EQ(6, look(b, a, all, 0).len);
	ASSERT_STREQ("third", in);
	ASSERT_EQ(sizeof(out), look(b, a, all, FI_CLAIM).len);
	ASSERT_STREQ("first", in);
	ASSERT_EQ(FI_ENOMSG, look(b, a, none, FI_PEEK).err);
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(0, next(a->tx, b).err);
}

/* The long message ends last, so its completion gives the buffer back. */
ENDS_TEST(one_buffer_takes_many_messages)
{
	static char out[50000], in[sizeof(out) + 50];
	struct iovec all = { in, sizeof(in) };
	struct fi_msg msg = { .msg_iov = &all, .iov_count = 1, .addr = FI_ADDR_UNSPEC };
	struct fi_cq_err_entry entry;

	ASSERT_EQ(0, fi_recvmsg(self->b.ep, &msg, FI_MULTI_RECV));
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, fi_inject(self->a.ep, "short", 6, self->a.other));
	ASSERT_EQ(0, fi_send(self->a.ep, out, sizeof(out), NULL, self->a.other, NULL));
	for (int i = 0; i < 3; i++) {
		entry = next(self->b.rx, &self->a);
		ASSERT_EQ(in + 6L * i, entry.buf);
		ASSERT_EQ(FI_RECV | FI_MSG | (i == 2 ? FI_MULTI_RECV : 0), entry.flags);
	}
	ASSERT_STREQ("short", in + 6);
}

ENDS_TEST(a_flood_holds_its_sender_back_and_loses_nothing)
{
	uint64_t sent = 0, got;

	for (int64_t last = now_ms(); now_ms() < last + 1000 && sent < 100000;) {
		if (!fi_tinject(self->a.ep, &sent, sizeof(sent), self->a.other, 1)) {
			sent++;
			last = now_ms();
		} else {
			fi_cntr_read(self->b.sent);
		}
	}
	ASSERT_TRUE(sent > 1000 && sent < 100000);
	for (uint64_t i = 0; i < sent; i++) {
		static uint64_t in[100000];

		post(&self->b, &in[i], sizeof(got), self->b.other, 1);
	}
	for (uint64_t i = 0, seen = 0; i < sent; i++) {
		memcpy(&got, next(self->b.rx, &self->a).op_context, sizeof(got));
		ASSERT_EQ(seen++, got);
	}
}

ENDS_TEST(a_name_with_another_key_is_refused)
{
	self->b.name[20] ^= 1;
	self->a.other = end_insert(&self->a, self->b.name);
	post(&self->a, NULL, 0, self->a.other, 0);
	ASSERT_EQ(EKEYREJECTED, next(self->a.rx, NULL).err);
}

static void *tell_later(void *end)
{
	usleep(QUIET_MS * 1000);
	tell(end, NULL, "x", 1, 0);
	next(((struct end *)end)->tx, NULL);
	return NULL;
}

ENDS_TEST(a_message_wakes_the_wait_object)
{
	struct pollfd wait = { .events = POLLIN };
	struct fid *cq = &self->b.rx->fid;
	pthread_t thread;
	char in;

	ASSERT_EQ(0, fi_control(cq, FI_GETWAIT, &wait.fd));
	post(&self->b, &in, 1, FI_ADDR_UNSPEC, 0);
	ASSERT_EQ(0, pthread_create(&thread, NULL, tell_later, &self->a));
	while (!fi_trywait(self->b.fabric, &cq, 1))
		ASSERT_EQ(1, poll(&wait, 1, PATIENCE_MS));
	ASSERT_EQ(&in, next(self->b.rx, NULL).op_context);
	ASSERT_EQ(0, pthread_join(thread, NULL));
	ASSERT_EQ(0, fi_trywait(self->b.fabric, &cq, 1));
}

static void listener(void)
{
	struct end end;

	end_open(&end);
	role_send(end.name, sizeof(end.name));
	post(&end, NULL, 0, FI_ADDR_UNSPEC, 1);
	role_tell(next(end.rx, NULL).err);
	role_hear();
}

ROLE(listener);

FLOW_TEST(a_death_ends_what_was_pending)
{
	struct process process;
	char name[NAME_SIZE];
	static char out[MIB];
	struct end end;

	process_start(&process, variant->node, "listener");
	process_receive(&process, name, sizeof(name));
	end_open(&end);
	end.other = end_insert(&end, name);
	post(&end, NULL, 0, end.other, 2);
	tell(&end, NULL, out, sizeof(out), 2);
	tell(&end, NULL, NULL, 0, 1);
	ASSERT_EQ(0, next(end.tx, NULL).err);
	ASSERT_EQ(0, process_hear(&process));
	process_send_signal(&process, SIGKILL);
	ASSERT_EQ(ECONNRESET, next(end.tx, NULL).err);
	ASSERT_EQ(ECONNRESET, next(end.rx, NULL).err);
	ASSERT_EQ(-ECONNRESET, fi_tinject(end.ep, NULL, 0, end.other, 0));
	end_close(&end);
}

TEST_HARNESS_MAIN
