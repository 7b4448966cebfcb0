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

typedef struct spare {
    struct spare *next;
} spare;

typedef struct shelf {
    spare *first;
    int room; /* 0 until the thread has arranged to empty its shelves, and again once it has */
} shelf;

static _Thread_local shelf shelves[TIDE_RECYCLED_KINDS];
static _Thread_local bool has_started;
static pthread_key_t thread_end;
static bool has_key;

static void empty_shelves(void *unused)
{
    (void)unused;
    for (shelf *s = shelves; s < shelves + TIDE_RECYCLED_KINDS; s++) {
        for (spare *item = s->first, *next; item; item = next) {
            next = item->next;
            free(item);
        }
        *s = (shelf){0};
    }
}

__attribute__((constructor)) static void create_key(void)
{
    has_key = pthread_key_create(&thread_end, empty_shelves) == 0;
}

void *tide_recycler_take(tide_recycled_kind kind, size_t size)
{
    shelf *s = &shelves[kind];
    spare *item = s->first;
    if (item) {
        s->first = item->next;
        s->room++;
        return item;
    }
    if (!has_started && has_key && pthread_setspecific(thread_end, shelves) == 0)
        for (s = shelves; s < shelves + TIDE_RECYCLED_KINDS; s++)
            s->room = MOST_KEPT;
    has_started = true;
    return tide_malloc(1, size);
}

void tide_recycler_give(tide_recycled_kind kind, void *item)
{
    shelf *s = &shelves[kind];
    if (s->room == 0) {
        free(item);
        return;
    }
    *(spare *)item = (spare){s->first};
    s->first = item;
    s->room--;
}
