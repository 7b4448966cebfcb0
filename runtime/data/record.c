#include "data/record.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/allocator.h"
#include "ofrecord.pb-c.h"

/* Arenas. protobuf-c makes a dozen small allocations for even the simplest record. Here they come
 * from one block, usually, which the memory figures count and so a host's collector can see. ----- */

enum {
    ALIGNMENT = alignof(int64_t),
    BOOKKEEPING = 1024, /* enough for a record of a few features, beside their values */
    SMALLEST_BLOCK = 4096,
    /* An honest record stays below this multiple of its size. A crafted one could make protobuf-c
     * merge the same list over and over, at quadratic cost. */
    MOST_GROWTH = 128,
};

typedef struct block {
    struct block *previous;
    size_t size, used;
} block;

typedef struct arena {
    block *newest;
    size_t next_size, allowance;
    tide_status status; /* of the allocator, to tell a lack of memory from a damaged record */
} arena;

static void *arena_allocate(void *context, size_t bytes)
{
    arena *a = context;
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > a->allowance)
        return NULL;
    a->allowance -= bytes;
    if (!a->newest || bytes > a->newest->size - a->newest->used) {
        size_t size = sizeof(block) + (bytes > a->next_size ? bytes : a->next_size);
        void *memory;
        a->status = tide_cpu_allocate(&memory, size, 0);
        if (a->status != TIDE_OK)
            return NULL;
        *(block *)memory = (block){a->newest, size, sizeof(block)};
        a->newest = memory;
        a->next_size = SMALLEST_BLOCK;
    }
    a->newest->used += bytes;
    return (char *)a->newest + a->newest->used - bytes;
}

static void arena_keep(void *context, void *memory)
{
    (void)context, (void)memory;
}

static void release_blocks(block *newest)
{
    while (newest) {
        block *previous = newest->previous;
        tide_cpu_release(newest, newest->size, 0);
        newest = previous;
    }
}

/* Parsing -------------------------------------------------------------------------------------- */

typedef struct owned_record {
    tide_record record;
    block *blocks; /* which hold this struct too */
    char path[];
} owned_record;

static tide_bytes bytes_from(ProtobufCBinaryData data)
{
    return (tide_bytes){data.len ? (const char *)data.data : "", data.len};
}

static bool view_strings(tide_feature *out, const Ofrecord__Strings *list, arena *a)
{
    tide_bytes *strings = arena_allocate(a, list->n_items * sizeof *strings);
    for (size_t i = 0; strings && i < list->n_items; i++)
        strings[i] = bytes_from(list->items[i]);
    *out = (tide_feature){.count = list->n_items, .strings = strings};
    return strings != NULL;
}

static bool view_numbers(tide_feature *out, tide_dtype dtype, const void *numbers, size_t count)
{
    static const int64_t nothing; /* so that an empty list has an address to copy from */
    *out = (tide_feature){
        .has_numbers = true, .dtype = dtype, .count = count, .numbers = count ? numbers : &nothing};
    return true;
}

/* A list of no kind counts as one of no strings. */
static bool view_list(tide_feature *out, const Ofrecord__List *list, arena *a)
{
    switch (list ? list->kind_case : OFRECORD__LIST__KIND__NOT_SET) {
    case OFRECORD__LIST__KIND_STRINGS:
        return view_strings(out, list->strings, a);
    case OFRECORD__LIST__KIND_FLOATS:
        return view_numbers(out, TIDE_FLOAT32, list->floats->items, list->floats->n_items);
    case OFRECORD__LIST__KIND_DOUBLES:
        return view_numbers(out, TIDE_FLOAT64, list->doubles->items, list->doubles->n_items);
    case OFRECORD__LIST__KIND_INT32S:
        return view_numbers(out, TIDE_INT32, list->int32s->items, list->int32s->n_items);
    case OFRECORD__LIST__KIND_INT64S:
        return view_numbers(out, TIDE_INT64, list->int64s->items, list->int64s->n_items);
    default:
        *out = (tide_feature){0};
        return true;
    }
}

static owned_record *parse_into(arena *a, tide_bytes payload, const tide_record *origin)
{
    ProtobufCAllocator allocator = {arena_allocate, arena_keep, a};
    const Ofrecord__Record *message =
        ofrecord__record__unpack(&allocator, payload.count, (const uint8_t *)payload.data);
    if (!message)
        return NULL;

    size_t path_size = strlen(origin->path) + 1, count = message->n_features;
    owned_record *owned = arena_allocate(a, sizeof *owned + path_size);
    tide_feature *features = owned ? arena_allocate(a, count * sizeof *features) : NULL;
    if (!features)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!view_list(&features[i], message->features[i]->list, a))
            return NULL;
        features[i].name = bytes_from(message->features[i]->name);
    }
    memcpy(owned->path, origin->path, path_size);
    owned->record = (tide_record){features, count, owned->path, origin->index, origin->offset};
    owned->blocks = a->newest;
    return owned;
}

tide_status tide_record_parse(tide_record **out, tide_bytes payload, const tide_record *origin)
{
    size_t expected = payload.count + BOOKKEEPING;
    arena a = {.next_size = expected, .allowance = MOST_GROWTH * expected};
    owned_record *owned = parse_into(&a, payload, origin);
    if (!owned) {
        release_blocks(a.newest);
        TIDE_TRY(a.status);
        return TIDE_FAIL(TIDE_BAD_FILE, "its %zu bytes are not an OFRecord message", payload.count);
    }
    *out = &owned->record;
    return TIDE_OK;
}

void tide_record_release(tide_record *record)
{
    if (record)
        release_blocks(((owned_record *)record)->blocks);
}

tide_status tide_records_move(tide_records *to, tide_records *from, size_t first, size_t count)
{
    TIDE_REQUIRE(first <= from->count && count <= from->count - first,
                 "%zu records have no %zu after the first %zu", from->count, count, first);
    tide_record **items = tide_realloc(to->items, to->count + count, sizeof(tide_record *));
    if (!items)
        return TIDE_OUT_OF_MEMORY;
    to->items = items;
    for (size_t i = first; i < from->count; i++) {
        if (i < first + count)
            items[to->count++] = from->items[i];
        else
            from->items[i - count] = from->items[i];
    }
    from->count -= count;
    return TIDE_OK;
}

void tide_records_release(tide_records *records)
{
    for (size_t i = 0; i < records->count; i++)
        tide_record_release(records->items[i]);
    free(records->items);
    *records = (tide_records){0};
}

tide_status tide_record_blame(tide_status status, const tide_record *record)
{
    if (status != TIDE_OK)
        tide_set_error("%s: record " TIDE_I64 " at byte offset " TIDE_I64 ": %s", record->path,
                       record->index + 1, record->offset, tide_error_message());
    return status;
}

/* Serialising ---------------------------------------------------------------------------------- */

/* The messages that make up one feature. They borrow its values, and protobuf-c only reads them. */
typedef struct draft {
    Ofrecord__Feature feature;
    Ofrecord__List list;
    Ofrecord__Strings strings;
    Ofrecord__Floats floats;
    Ofrecord__Doubles doubles;
    Ofrecord__Int32s int32s;
    Ofrecord__Int64s int64s;
} draft;

static ProtobufCBinaryData binary_from(tide_bytes bytes)
{
    return (ProtobufCBinaryData){bytes.count, (uint8_t *)bytes.data};
}

#define SET_LIST(d, member, KIND, values, count) \
    do { \
        ofrecord__##member##__init(&(d)->member); \
        (d)->member.items = (void *)(values); \
        (d)->member.n_items = (count); \
        (d)->list.member = &(d)->member; \
        (d)->list.kind_case = OFRECORD__LIST__KIND_##KIND; \
    } while (0)

static tide_status draft_strings(draft *d, const tide_feature *feature)
{
    ProtobufCBinaryData *items = tide_malloc(feature->count, sizeof *items);
    if (!items)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < feature->count; i++)
        items[i] = binary_from(feature->strings[i]);
    SET_LIST(d, strings, STRINGS, items, feature->count);
    return TIDE_OK;
}

static tide_status draft_feature(draft *d, const tide_feature *feature)
{
    ofrecord__feature__init(&d->feature);
    ofrecord__list__init(&d->list);
    d->feature.has_name = true;
    d->feature.name = binary_from(feature->name);
    d->feature.list = &d->list;
    if (!feature->has_numbers)
        return draft_strings(d, feature);

    if (feature->dtype == TIDE_FLOAT32)
        SET_LIST(d, floats, FLOATS, feature->numbers, feature->count);
    else if (feature->dtype == TIDE_FLOAT64)
        SET_LIST(d, doubles, DOUBLES, feature->numbers, feature->count);
    else if (feature->dtype == TIDE_INT32)
        SET_LIST(d, int32s, INT32S, feature->numbers, feature->count);
    else if (feature->dtype == TIDE_INT64)
        SET_LIST(d, int64s, INT64S, feature->numbers, feature->count);
    else
        return TIDE_FAIL(TIDE_INVALID, "a record's numbers are int32, int64, float32 or float64");
    return TIDE_OK;
}

static tide_status pack(uint8_t **out, size_t *size, const Ofrecord__Record *message)
{
    uint64_t length = ofrecord__record__get_packed_size(message);
    TIDE_REQUIRE(length <= TIDE_MAX_RECORD_BYTES, "the record takes %" PRIu64 " bytes, but the limit is %d",
                 length, TIDE_MAX_RECORD_BYTES);
    uint8_t *frame = tide_malloc(TIDE_RECORD_PREFIX + length, 1);
    if (!frame)
        return TIDE_OUT_OF_MEMORY;
    memcpy(frame, &length, TIDE_RECORD_PREFIX);
    *size = TIDE_RECORD_PREFIX + ofrecord__record__pack(message, frame + TIDE_RECORD_PREFIX);
    *out = frame;
    return TIDE_OK;
}

tide_status tide_record_serialise(uint8_t **out, size_t *size, const tide_feature *features, size_t count)
{
    TIDE_REQUIRE(count > 0, "a record needs at least one feature");
    Ofrecord__Record message = OFRECORD__RECORD__INIT;
    draft *drafts = tide_calloc(count, sizeof *drafts);
    message.features = tide_malloc(count, sizeof(Ofrecord__Feature *));
    message.n_features = count;

    tide_status status = drafts && message.features ? TIDE_OK : TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && status == TIDE_OK; i++) {
        message.features[i] = &drafts[i].feature;
        status = draft_feature(&drafts[i], &features[i]);
    }
    if (status == TIDE_OK)
        status = pack(out, size, &message);
    for (size_t i = 0; drafts && i < count; i++)
        free(drafts[i].strings.items);
    free(message.features);
    free(drafts);
    return status;
}
