#include "dataplane/route/bundle_map.h"

#include <stdlib.h>
#include <string.h>
#include <urcu/urcu-qsbr.h>

#include "dataplane/base/assert.h"
#include "dataplane/base/crc.h"
#include "dataplane/base/heap.h"
#include "dataplane/base/list.h"
#include "dataplane/base/name_map.h"

struct namespace_bundles {
	struct name_node by_name;
	struct cds_list_head in_map;
	char *name;
	uint32_t count;
	struct bundle bundles[];
};

struct bundle_map {
	struct name_map by_name;
	struct cds_list_head namespaces;
};

struct bundle_map *bundle_map_create(void)
{
	struct bundle_map *map = HEAP_NEW(struct bundle_map);

	CDS_INIT_LIST_HEAD(&map->namespaces);
	return map;
}

void bundle_map_destroy(struct bundle_map *map)
{
	struct namespace_bundles *space;

	while ((space = LIST_POP(&map->namespaces, struct namespace_bundles, in_map))) {
		free(space->name);
		free(space);
	}
	name_map_clear(&map->by_name);
	free(map);
}

static const struct namespace_bundles *find_namespace(const struct bundle_map *map,
						      const char *name, size_t len)
{
	struct name_node *node = name_map_find(&map->by_name, name, len);

	return node ? CONTAINER_OF(node, struct namespace_bundles, by_name) : NULL;
}

uint32_t bundle_hash(const char *name, size_t len)
{
	return crc32_zlib(0, name, len);
}

void bundles_deal(struct bundle *bundles, uint32_t count, const char *namespace,
		  unsigned shard_count)
{
	ASSERT(count && shard_count);

	uint64_t width = (UINT64_C(1) << 32) / count;
	/* Otherwise every namespace with few bundles would start on shard 0. */
	uint32_t first_shard = crc32_zlib(0, namespace, strlen(namespace)) % shard_count;

	for (uint32_t i = 0; i < count; i++) {
		uint16_t shard = (uint16_t)((first_shard + i) % shard_count);

		bundles[i] = (struct bundle){
			.lower = (uint32_t)(i * width),
			.upper = i + 1 == count ? UINT32_MAX : (uint32_t)((i + 1) * width),
			.shard = shard,
			.holder = shard,
		};
	}
}

uint32_t bundles_locate(const struct bundle *bundles, uint32_t count, uint32_t hash)
{
	uint32_t low = 0, high = count - 1;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (hash < bundles[middle].upper)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static struct bundle *add_namespace(struct bundle_map *map, const char *namespace, uint32_t count)
{
	ASSERT(count && !find_namespace(map, namespace, strlen(namespace)));

	struct namespace_bundles *space =
		heap_zeroed(1, sizeof(*space) + count * sizeof(struct bundle));

	space->name = heap_string(namespace);
	space->count = count;
	name_map_add(&map->by_name, &space->by_name, space->name);
	cds_list_add_tail(&space->in_map, &map->namespaces);
	return space->bundles;
}

void bundle_map_add(struct bundle_map *map, const char *namespace, const struct bundle *bundles,
		    uint32_t count)
{
	memcpy(add_namespace(map, namespace, count), bundles, count * sizeof(*bundles));
}

void bundle_map_add_namespace(struct bundle_map *map, const char *namespace, uint32_t bundle_count,
			      unsigned shard_count)
{
	bundles_deal(add_namespace(map, namespace, bundle_count), bundle_count, namespace,
		     shard_count);
}

const struct bundle *bundle_map_list(const struct bundle_map *map, const char *namespace,
				     uint32_t *count)
{
	const struct namespace_bundles *space = find_namespace(map, namespace, strlen(namespace));

	*count = space ? space->count : 0;
	return space ? space->bundles : NULL;
}

const struct bundle *bundle_map_find(const struct bundle_map *map, const struct topic_name *topic)
{
	const struct namespace_bundles *space =
		find_namespace(map, topic->full + topic->namespace_at, topic->namespace_len);
	if (!space)
		return NULL;
	return &space->bundles[bundles_locate(space->bundles, space->count,
					      bundle_hash(topic->full, topic->len))];
}

void bundle_map_visit(const struct bundle_map *map, bundle_visit_fn *visit, void *context)
{
	const struct namespace_bundles *space;

	cds_list_for_each_entry (space, &map->namespaces, in_map)
		visit(context, space->name, space->bundles, space->count);
}

static char *write_bound(char *text, uint32_t bound)
{
	text = mempcpy(text, "0x", 2);
	for (int shift = 28; shift >= 0; shift -= 4)
		*text++ = "0123456789abcdef"[bound >> shift & 0xf];
	return text;
}

/* Not with snprintf(), since a shard does this for each partition that it weighs. */
void bundle_describe(const struct bundle *bundle, char name[BUNDLE_NAME_MAX])
{
	name = write_bound(name, bundle->lower);
	*name++ = '_';
	*write_bound(name, bundle->upper) = '\0';
}

/* Returns what follows it, or NULL. */
static const char *parse_bound(const char *text, uint32_t *bound)
{
	if (strncasecmp(text, "0x", 2) != 0)
		return NULL;

	size_t digits = strspn(text + 2, "0123456789abcdefABCDEF");

	*bound = (uint32_t)strtoul(text, NULL, 16);
	return digits >= 1 && digits <= 8 ? text + 2 + digits : NULL;
}

bool bundle_parse(struct bundle *bundle, const char *name)
{
	const char *rest = parse_bound(name, &bundle->lower);

	rest = rest && *rest == '_' ? parse_bound(rest + 1, &bundle->upper) : NULL;
	return rest && !*rest && bundle->lower < bundle->upper;
}

void bundle_directory_publish(struct bundle_directory *directory, struct bundle_map *map)
{
	struct bundle_map *old = rcu_xchg_pointer(&directory->current, map);

	if (old) {
		urcu_qsbr_synchronize_rcu();
		bundle_map_destroy(old);
	}
}

const struct bundle_map *bundle_directory_peek(const struct bundle_directory *directory)
{
	return rcu_dereference(directory->current);
}
