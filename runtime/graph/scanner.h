/* Reading the small parts of a graph's text. Spaces and comments may come before any token. */
#pragma once

#include "graph/text.h"

typedef struct tide_ir_scanner {
    const char *start, *end; /* a zero byte is at `end` */
    const char *at;
    const char *token;         /* where the latest one began, which is the place that a failure names */
    tide_graph *words;         /* lends its symbol table to the names that have been read */
    const tide_device *device; /* if set, that of every tensor type */
} tide_ir_scanner;

/* Follow a success with tide_ir_scanner_close, which puts the place before a failed `status`'s message. */
tide_status tide_ir_scanner_open(tide_ir_scanner *s, const char *text, size_t length);
tide_status tide_ir_scanner_close(tide_ir_scanner *s, tide_status status);

/* The next token's first character. */
char tide_ir_peek(tide_ir_scanner *s);
/* A keyword does not match the start of a longer name or of a kind. */
bool tide_ir_accept(tide_ir_scanner *s, const char *token);
tide_status tide_ir_expect(tide_ir_scanner *s, const char *token);
/* The next token, for messages. */
tide_text tide_ir_describe_next(tide_ir_scanner *s);

static inline tide_status tide_ir_unexpected(tide_ir_scanner *s, const char *what)
{
    return TIDE_FAIL(TIDE_INVALID, "expected %s, but found %s", what, tide_ir_describe_next(s).text);
}

/* Reads the comma before a list's next item and sets `*more`, or else reads `closer`. */
tide_status tide_ir_scan_separator(bool *more, tide_ir_scanner *s, size_t items_so_far, const char *closer);

/* The texts that these give last as long as the scanner. */
tide_status tide_ir_scan_span(const char **out, tide_ir_scanner *s, size_t length, const char *what);
tide_status tide_ir_scan_identifier(const char **out, tide_ir_scanner *s, const char *what);
/* Bare or quoted. */
tide_status tide_ir_scan_word(const char **out, tide_ir_scanner *s);

/* Release the bytes with free(). */
tide_status tide_ir_scan_string(tide_ir_string *out, tide_ir_scanner *s);

/* An INT or a FLOAT. */
tide_status tide_ir_scan_number(tide_value *out, tide_ir_scanner *s);
tide_status tide_ir_scan_count(int64_t *out, tide_ir_scanner *s);

tide_status tide_ir_scan_type(const tide_ir_type **out, tide_ir_scanner *s);
/* A tensor type with sizes. */
tide_status tide_ir_scan_detail(tide_ir_tensor_detail *out, tide_ir_scanner *s);
/* "{1, 2} : Long(2)", as an attribute of `node`, which may be NULL. */
tide_status tide_ir_scan_tensor(tide_tensor **out, tide_ir_scanner *s, const tide_ir_node *node);
