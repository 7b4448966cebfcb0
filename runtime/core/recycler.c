#include "core/recycler.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/base.h"

/* A sanitizer has to see every free. */
#ifdef __SANITIZE_ADDRESS__
enum { MOST_KEPT = 0 };
#else
enum { MOST_KEPT = 8192 };
#endif

typedef struct free_record {
    struct free_record *next;
} free_record;

typedef struct shelf {
    free_record *first;
    int room; /* 0 until the thread has arranged to empty its shelves, and again once it has */
} shelf;

static _Thread_local shelf shelves[TIDE_RECORD_KINDS];
static _Thread_local bool has_started;
static pthread_key_t thread_end;
static bool has_key;

static void empty_shelves(void *unused)
{
    (void)unused;
    for (shelf *s = shelves; s < shelves + TIDE_RECORD_KINDS; s++) {
        for (free_record *record = s->first, *next; record; record = next) {
            next = record->next;
            free(record);
        }
        *s = (shelf){0};
    }
}

__attribute__((constructor)) static void create_key(void)
{
    has_key = pthread_key_create(&thread_end, empty_shelves) == 0;
}

void *tide_record_new(tide_record_kind kind, size_t size)
{
    shelf *s = &shelves[kind];
    free_record *record = s->first;
    if (record) {
        s->first = record->next;
        s->room++;
        return record;
    }
    if (!has_started && has_key && pthread_setspecific(thread_end, shelves) == 0)
        for (s = shelves; s < shelves + TIDE_RECORD_KINDS; s++)
            s->room = MOST_KEPT;
    has_started = true;
    return tide_malloc(1, size);
}

void tide_record_free(tide_record_kind kind, void *record)
{
    shelf *s = &shelves[kind];
    if (s->room == 0) {
        free(record);
        return;
    }
    *(free_record *)record = (free_record){s->first};
    s->first = record;
    s->room--;
}
