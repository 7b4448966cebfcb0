/* Python's pickles, read as data. A pickle is a program for a stack machine, which names classes and
 * functions and calls them. Here a name is only ever looked up by the caller, who decides what it means. */
#pragma once

#include "io/file.h"
#include "tide/files.h"

typedef enum tide_object_kind {
    TIDE_OBJECT_NONE,
    TIDE_OBJECT_BOOL,
    TIDE_OBJECT_INT,
    TIDE_OBJECT_FLOAT,
    TIDE_OBJECT_STRING, /* or bytes */
    TIDE_OBJECT_LATIN1, /* bytes, spelled as the UTF-8 of their values, as protocol 2 has them */
    TIDE_OBJECT_DEVICE, /* unfolds to "bytes:number" */
    TIDE_OBJECT_LIST,   /* or a tuple or a set */
    TIDE_OBJECT_DICT,   /* its items are keys and values in turn */
    TIDE_OBJECT_TENSOR,
    TIDE_OBJECT_NUMPY_DTYPE, /* `bytes` is its code, and is what it unfolds to */
    TIDE_OBJECT_GLOBAL,      /* a class or a function: `bytes` is its name, and is what it unfolds to */
} tide_object_kind;

typedef struct tide_objects {
    struct tide_object **items;
    size_t count, capacity;
} tide_objects;

/* Objects belong to their pickle, and may hold each other many times over or in a cycle. */
typedef struct tide_object {
    tide_object_kind kind;
    union {
        tide_objects list; /* LIST and DICT */
        int64_t integer;   /* BOOL and INT */
        double real;
        tide_tensor *tensor; /* owned */
        struct {
            const char *bytes; /* borrowed, and without a zero after them */
            size_t length;
            int64_t number;
        };
    };
} tide_object;

typedef struct tide_pickle tide_pickle;

/* What gives the names their meaning. Each function must take a time that does not grow with its
 * arguments' size, since a pickle can repeat a call in a few bytes. */
typedef struct tide_dialect {
    /* Makes the GLOBAL with that dotted name, or refuses it. */
    tide_status (*find)(tide_object *out, const char *name);
    tide_status (*call)(tide_object **out, tide_pickle *pickle, const tide_object *global,
                        const tide_objects *args);
    /* Gives an object the state that was saved with it, or refuses to. */
    tide_status (*build)(tide_object *owner, const tide_object *state);
    /* Fetches something that is kept outside the pickle. */
    tide_status (*fetch)(tide_object **out, tide_pickle *pickle, const tide_object *id, void *context);
    void *context;
} tide_dialect;

/* Fills the NONE at `datum`, which is to be released whatever this returns. */
tide_status tide_pickle_read(tide_datum *datum, const char *bytes, size_t length,
                             const tide_dialect *dialect);

/* A copy of `value` that lasts as long as the pickle. It takes over a tensor, also when it fails. */
tide_status tide_pickle_add(tide_object **out, tide_pickle *pickle, tide_object value);

/* Whether the object is a STRING with that text. */
bool tide_object_is(const tide_object *object, const char *text);

/* Unfolds objects into a tree, once that is known to be within the limits (pickle_tree.c). */
tide_status tide_object_to_datum(tide_datum *datum, const tide_object *object);

/* Turns a copy of a LATIN1's text, with a zero after it, into its bytes. Returns how many they are. */
size_t tide_decode_latin1(char *text, size_t length);
