// SPDX-License-Identifier: GPL-2.0
/*
 * A region's DMA addresses on one device. Behind an IOMMU, mapping a piece can cost more than
 * moving it. So a region's first piece starts a chore that maps all of the region, and later
 * pieces only look their addresses up. A map gives no peer any access: only an rkey does.
 *
 * A map ends when its region is unpinned or its device goes, whichever comes first. Either side
 * may be the one to unmap, one run of pages in each hold of the map's lock. So a device's
 * removal never waits for a process that was descheduled halfway.
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <rdma/ib_cache.h>

#include "base/compat.h"
#include "rdma/dma.h"

/* After so many runs, the user's other chores get a turn. */
#define RUNS_PER_TURN	4096
#define RUN_MAX		SZ_2M
/* A mapping that turns out to bounce must not copy stale data back when it is undone. */
#define MAP_ATTRS	(DMA_ATTR_SKIP_CPU_SYNC | DMA_ATTR_NO_WARN)

/*
 * An RDMA device. The core holds it until the device's removal begins, and each queue pair
 * holds it too. The removal waits for those, so the last put still has a device to unmap from.
 */
struct amrdma_adapter {
	struct kref ref;
	struct ib_device *device;
	struct list_head node;		/* under maps_lock */
	struct list_head maps;		/* likewise */
};

struct dma_map {
	struct amrdma_attachment attachment;
	struct kref ref;		/* the region's, and that of an adapter that ends it */
	struct list_head node;		/* under maps_lock */
	struct amrdma_region *region;	/* valid while any page is mapped */
	struct ib_device *device;	/* likewise */
	struct amrdma_chore chore;	/* has a use of the region while it is queued or runs */
	u64 *addrs;			/* one for each page */

	spinlock_t lock;		/* this group */
	const struct amrdma_adapter *adapter;	/* NULL once the map is ending */
	unsigned long mapped;		/* pages, from the first on */
	unsigned long unmapped;
};

static DEFINE_SPINLOCK(maps_lock);
static LIST_HEAD(adapters);

/* The most bytes that one DMA mapping may have. */
size_t amrdma_dma_segment_max(struct ib_device *device)
{
	if (ib_uses_virt_dma(device))
		return SIZE_MAX;
	/* The second is that of bounce buffers. */
	return min_t(size_t, ib_dma_max_seg_size(device), dma_max_mapping_size(device->dma_device));
}

static enum dma_data_direction map_direction(const struct dma_map *map)
{
	return map->region->rights & AMRDMA_REGION_WRITABLE ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
}

/* Returns how many pages from @index on share one mapping. */
static u32 run_at(const struct dma_map *map, unsigned long index, struct page **first)
{
	size_t most = min_t(size_t, amrdma_dma_segment_max(map->device), RUN_MAX);

	return amrdma_region_run(map->region, index, most / PAGE_SIZE, first);
}

static void run_unmap(const struct dma_map *map, u64 addr, u32 count)
{
	if (!ib_uses_virt_dma(map->device))
		dma_unmap_page_attrs(map->device->dma_device, addr, PFN_PHYS(count),
				     map_direction(map), MAP_ATTRS);
}

/* Returns false where a lasting mapping will not do. Such pages are mapped for each piece. */
static bool run_map(const struct dma_map *map, struct page *first, u32 count, u64 *addr)
{
	struct device *dev = map->device->dma_device;

	if (ib_uses_virt_dma(map->device)) {
		*addr = ib_dma_map_page(map->device, first, 0, PFN_PHYS(count), map_direction(map));
		return true;
	}
	*addr = dma_map_page_attrs(dev, first, 0, PFN_PHYS(count), map_direction(map), MAP_ATTRS);
	if (dma_mapping_error(dev, *addr))
		return false;
	/* Bounce buffers are few, and they and incoherent caches miss the CPU's writes. */
	if (!dma_need_sync(dev, *addr))
		return true;
	run_unmap(map, *addr, count);
	return false;
}

/* Maps the next run. Returns false if there is no more to do. */
static bool map_extend(struct dma_map *map)
{
	struct page *first;
	u32 count, i;
	u64 addr;

	lockdep_assert_held(&map->lock);
	if (!map->adapter || map->mapped == map->region->page_count)
		return false;
	count = run_at(map, map->mapped, &first);
	if (!run_map(map, first, count, &addr))
		return false;
	for (i = 0; i < count; i++)
		map->addrs[map->mapped + i] = addr + PFN_PHYS(i);
	/* Pairs with amrdma_dma_find(). */
	smp_store_release(&map->mapped, map->mapped + count);
	return true;
}

static u64 *addrs_alloc(const struct amrdma_region *region)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(region->mm);
	struct mem_cgroup *old = set_active_memcg(memcg);
	u64 *addrs;

	/* Pieces can do without, so this is no reason to kill a process. */
	addrs = kvmalloc_array(region->page_count, sizeof(*addrs),
			       GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	set_active_memcg(old);
	mem_cgroup_put(memcg);
	return addrs;
}

static void map_chore(struct amrdma_chore *chore)
{
	struct dma_map *map = container_of(chore, struct dma_map, chore);
	int runs = RUNS_PER_TURN;
	bool more;

	if (!map->addrs)
		map->addrs = addrs_alloc(map->region);
	for (more = map->addrs; more && runs; runs--) {
		spin_lock(&map->lock);
		more = !amrdma_region_last_use(map->region) && map_extend(map);
		spin_unlock(&map->lock);
		cond_resched();
	}
	if (more) {
		amrdma_chore_queue(chore, 0);
		return;
	}
	/* There is only one try. Nobody reads the addresses of a map that has no pages. */
	if (!map->mapped) {
		kvfree(map->addrs);
		map->addrs = NULL;
	}
	amrdma_region_put(map->region);
}

static void map_free(struct kref *ref)
{
	struct dma_map *map = container_of(ref, struct dma_map, ref);

	kvfree(map->addrs);
	kfree(map);
}

/* Unmaps all, and drops a reference. No piece may be using the map. */
static void map_end(struct dma_map *map)
{
	struct page *first;
	u32 count;

	spin_lock(&map->lock);
	WRITE_ONCE(map->adapter, NULL);
	while (map->unmapped != map->mapped) {
		count = run_at(map, map->unmapped, &first);
		run_unmap(map, map->addrs[map->unmapped], count);
		map->unmapped += count;
		spin_unlock(&map->lock);
		cond_resched();
		spin_lock(&map->lock);
	}
	spin_unlock(&map->lock);

	/* Only now, since an adapter waits for no map that has left its list. */
	spin_lock_bh(&maps_lock);
	list_del_init(&map->node);
	spin_unlock_bh(&maps_lock);
	kref_put(&map->ref, map_free);
}

static void map_detach(struct amrdma_attachment *attachment)
{
	map_end(container_of(attachment, struct dma_map, attachment));
}

static struct dma_map *map_find(const struct amrdma_adapter *adapter, struct amrdma_region *region)
{
	struct dma_map *map;

	llist_for_each_entry(map, amrdma_region_attachments(region), attachment.node) {
		if (map->attachment.detach == map_detach && READ_ONCE(map->adapter) == adapter)
			return map;
	}
	return NULL;
}

/* Without memory, the region's next piece tries again. */
static void map_create(struct amrdma_adapter *adapter, struct amrdma_region *region)
{
	struct dma_map *map = kzalloc(sizeof(*map), GFP_NOWAIT | __GFP_NOWARN);

	lockdep_assert_held(&maps_lock);
	if (!map)
		return;
	kref_init(&map->ref);
	spin_lock_init(&map->lock);
	map->region = amrdma_region_use(region);
	map->device = adapter->device;
	map->adapter = adapter;
	list_add(&map->node, &adapter->maps);
	amrdma_region_attach(region, &map->attachment, map_detach);
	amrdma_chore_init(&map->chore, region->user, map_chore);
	amrdma_chore_queue(&map->chore, 0);
}

/*
 * Returns the DMA address of each page of @range, which is not empty, or NULL if they are not
 * mapped yet. They last while the caller has @adapter, which may be NULL, and the range's use.
 */
const u64 *amrdma_dma_find(struct amrdma_adapter *adapter, const struct amrdma_range *range)
{
	unsigned long first = amrdma_range_first_page(range);
	struct dma_map *map;

	if (!adapter)
		return NULL;
	map = map_find(adapter, range->region);
	if (!map) {
		spin_lock_bh(&maps_lock);
		/* Another lane may have got here first. */
		if (!map_find(adapter, range->region))
			map_create(adapter, range->region);
		spin_unlock_bh(&maps_lock);
		return NULL;
	}
	/* Pairs with map_extend(). */
	if (first + amrdma_range_page_count(range) > smp_load_acquire(&map->mapped))
		return NULL;
	return map->addrs + first;
}

/* Returns NULL for a device that is coming or going, when its client data is not to be had. */
struct amrdma_adapter *amrdma_adapter_get(const struct ib_device *device)
{
	struct amrdma_adapter *adapter, *found = NULL;

	spin_lock_bh(&maps_lock);
	list_for_each_entry(adapter, &adapters, node) {
		if (adapter->device == device) {
			kref_get(&adapter->ref);
			found = adapter;
			break;
		}
	}
	spin_unlock_bh(&maps_lock);
	return found;
}

/* Returns how many ports of the machine are active, and whether their NUMA nodes differ. */
u32 amrdma_adapters_survey(bool *apart)
{
	struct amrdma_adapter *adapter;
	int numa_node = NUMA_NO_NODE;
	enum ib_port_state state;
	unsigned int port;
	u32 count = 0;

	*apart = false;
	spin_lock_bh(&maps_lock);
	list_for_each_entry(adapter, &adapters, node) {
		rdma_for_each_port(adapter->device, port) {
			if (ib_get_cached_port_state(adapter->device, port, &state) ||
			    state != IB_PORT_ACTIVE)
				continue;
			*apart |= count++ && numa_node != ibdev_to_node(adapter->device);
			numa_node = ibdev_to_node(adapter->device);
		}
	}
	spin_unlock_bh(&maps_lock);
	return count;
}

static void adapter_free(struct kref *ref)
{
	struct amrdma_adapter *adapter = container_of(ref, struct amrdma_adapter, ref);
	struct dma_map *map;

	spin_lock_bh(&maps_lock);
	while ((map = list_first_entry_or_null(&adapter->maps, struct dma_map, node))) {
		kref_get(&map->ref);
		spin_unlock_bh(&maps_lock);
		map_end(map);
		cond_resched();
		spin_lock_bh(&maps_lock);
	}
	spin_unlock_bh(&maps_lock);
	kfree(adapter);
}

/* Takes NULL too. May sleep. */
void amrdma_adapter_put(struct amrdma_adapter *adapter)
{
	if (adapter)
		kref_put(&adapter->ref, adapter_free);
}

static struct ib_client client;

static int device_added(struct ib_device *device)
{
	struct amrdma_adapter *adapter = kzalloc(sizeof(*adapter), GFP_KERNEL);

	if (!adapter)
		return -ENOMEM;
	kref_init(&adapter->ref);
	adapter->device = device;
	INIT_LIST_HEAD(&adapter->maps);
	ib_set_client_data(device, &client, adapter);
	spin_lock_bh(&maps_lock);
	list_add(&adapter->node, &adapters);
	spin_unlock_bh(&maps_lock);
	return 0;
}

static void device_removed(struct ib_device *device, void *data)
{
	struct amrdma_adapter *adapter = data;

	spin_lock_bh(&maps_lock);
	list_del(&adapter->node);
	spin_unlock_bh(&maps_lock);
	amrdma_adapter_put(adapter);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = device_added,
	.remove = device_removed,
};

int amrdma_adapters_init(void)
{
	return ib_register_client(&client);
}

void amrdma_adapters_exit(void)
{
	ib_unregister_client(&client);
}
