/* Hash tables: of the words in a graph, and of pointers. */
#include <stdlib.h>

#include "graph/store.h"

uint64_t tide_ir_hash(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Symbols -------------------------------------------------------------------------------------- */

static tide_ir_symbol **symbol_slot(tide_ir_symbol **symbols, size_t capacity, const char *text)
{
    size_t slot = tide_ir_hash(TIDE_IR_HASH_SEED, text, strlen(text)) % capacity;
    while (symbols[slot] && strcmp(symbols[slot]->text, text) != 0)
        slot = (slot + 1) % capacity;
    return &symbols[slot];
}

static tide_status grow_symbols(struct tide_graph_store *store)
{
    size_t capacity = 2 * store->symbol_capacity + 31;
    tide_ir_symbol **symbols = tide_calloc(capacity, sizeof *symbols);
    if (!symbols)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < store->symbol_capacity; i++)
        if (store->symbols[i])
            *symbol_slot(symbols, capacity, store->symbols[i]->text) = store->symbols[i];
    free(store->symbols);
    store->symbols = symbols;
    store->symbol_capacity = capacity;
    return TIDE_OK;
}

tide_status tide_ir_intern(tide_ir_symbol **out, tide_graph *graph, const char *text)
{
    struct tide_graph_store *store = graph->store;
    if (2 * store->symbol_count >= store->symbol_capacity)
        TIDE_TRY(grow_symbols(store));
    tide_ir_symbol **slot = symbol_slot(store->symbols, store->symbol_capacity, text);
    if (!*slot) {
        size_t length = strlen(text);
        *slot = tide_calloc(1, sizeof **slot + length + 1);
        if (!*slot)
            return TIDE_OUT_OF_MEMORY;
        memcpy((*slot)->text, text, length + 1);
        store->symbol_count++;
    }
    *out = *slot;
    return TIDE_OK;
}

tide_status tide_ir_intern_text(const char **out, tide_graph *graph, const char *text)
{
    tide_ir_symbol *symbol;
    TIDE_TRY(tide_ir_intern(&symbol, graph, text));
    *out = symbol->text;
    return TIDE_OK;
}

/* Indexes -------------------------------------------------------------------------------------- */

static size_t *index_slot(const tide_ir_index *index, const void *key)
{
    size_t slot = tide_ir_hash(TIDE_IR_HASH_SEED, &key, sizeof key) % index->slot_count;
    while (index->slots[slot] && index->keys.items[index->slots[slot] - 1] != key)
        slot = (slot + 1) % index->slot_count;
    return &index->slots[slot];
}

static tide_status grow_index(tide_ir_index *index)
{
    size_t slot_count = 2 * index->slot_count + 7;
    size_t *slots = tide_calloc(slot_count, sizeof *slots);
    if (!slots)
        return TIDE_OUT_OF_MEMORY;
    free(index->slots);
    index->slots = slots;
    index->slot_count = slot_count;
    for (size_t i = 0; i < index->keys.count; i++)
        *index_slot(index, index->keys.items[i]) = i + 1;
    return TIDE_OK;
}

tide_status tide_ir_index_add(size_t *number, tide_ir_index *index, const void *key)
{
    TIDE_TRY(TIDE_IR_RESERVE(index->keys, 1));
    if (2 * index->keys.count >= index->slot_count)
        TIDE_TRY(grow_index(index));
    size_t *slot = index_slot(index, key);
    if (!*slot) {
        index->keys.items[index->keys.count++] = key;
        *slot = index->keys.count;
    }
    if (number)
        *number = *slot - 1;
    return TIDE_OK;
}

void tide_ir_index_release(tide_ir_index *index)
{
    free(index->keys.items);
    free(index->slots);
    *index = (tide_ir_index){0};
}
