/* Shared libraries that are loaded on first use, so that a program pays only for those that it needs. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "tide/device.h"

TIDE_BEGIN_API

typedef struct tide_symbol {
    const char *name;
    void *pointer; /* the address of the pointer that is set to the symbol */
} tide_symbol;

typedef struct tide_library {
    const char *name;           /* reads well after "cannot load" */
    const char *file;           /* as dlopen takes it, unless `is_ours` */
    bool is_ours;               /* it lies beside libtide */
    const tide_symbol *symbols; /* ends with zeros */
    /* Optional: called once in place of tide_library_open, to do something around that. */
    void (*open)(struct tide_library *library);

    pthread_once_t once;
    bool is_loaded;
    tide_text outcome; /* its path, or why it could not be loaded */
    struct tide_library *next;
} tide_library;

/* Defines the static variable `id` from the first five fields, and lists it for tide_load_library. */
#define TIDE_LIBRARY(id, ...) \
    static tide_library id = {__VA_ARGS__, .once = PTHREAD_ONCE_INIT}; \
    __attribute__((constructor)) static void register_##id(void) \
    { \
        tide_library_register(&(id)); \
    }

void tide_library_register(tide_library *library);
bool tide_library_open(tide_library *library);

/* After this succeeds every pointer is set, for good. Any thread may call it, as often as it likes. */
tide_status tide_library_require(tide_library *library);

TIDE_END_API
