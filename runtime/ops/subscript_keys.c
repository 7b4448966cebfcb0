/* Subscripts as ops, so that a graph can hold one whole. The key is spelled as in Lua, with ? for each
 * tensor: "2, {1, 3}, {}, ..., ?". */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/builder.h"
#include "ops/subscript.h"

typedef struct key {
    int count;
    tide_subscript items[TIDE_MAX_DIMS + 1];
} key;

static bool skip(const char **text, const char *word)
{
    *text += strspn(*text, " ");
    bool is_next = strncmp(*text, word, strlen(word)) == 0;
    *text += is_next ? strlen(word) : 0;
    return is_next;
}

static bool read_integer(int64_t *out, const char **text)
{
    char *end;
    errno = 0;
    *out = strtoll(*text, &end, 10);
    bool is_read = end != *text && errno == 0;
    *text = end;
    return is_read;
}

/* Takes a tensor from the front of `indices`. */
static bool read_subscript(tide_subscript *out, const char **text, tide_tensors *indices)
{
    *out = (tide_subscript){.step = 1};
    if (skip(text, "?")) {
        if (indices->count == 0)
            return false;
        *out = (tide_subscript){TIDE_SUBSCRIPT_TENSOR, .tensor = *indices->items++};
        indices->count--;
    } else if (skip(text, "...")) {
        out->kind = TIDE_SUBSCRIPT_ELLIPSIS;
    } else if (skip(text, "{}")) {
        out->kind = TIDE_SUBSCRIPT_ALL;
    } else if (skip(text, "{")) {
        out->kind = TIDE_SUBSCRIPT_RANGE;
        return read_integer(&out->first, text) && skip(text, ",") && read_integer(&out->last, text) &&
               (!skip(text, ",") || read_integer(&out->step, text)) && skip(text, "}");
    } else {
        out->kind = TIDE_SUBSCRIPT_POSITION;
        return read_integer(&out->first, text);
    }
    return true;
}

static tide_status read_key(key *out, const char *whole, tide_tensors indices)
{
    const char *text = whole;
    for (out->count = 0; *text; out->count++)
        TIDE_REQUIRE(out->count <= TIDE_MAX_DIMS && (out->count == 0 || skip(&text, ",")) &&
                         read_subscript(&out->items[out->count], &text, &indices),
                     "subscript %d of \"%.100s\" is not an integer, a range, ... or the ? of a tensor",
                     out->count + 1, whole);
    TIDE_REQUIRE(indices.count == 0, "\"%.100s\" needs a ? for each tensor", whole);
    return TIDE_OK;
}

static tide_status get_part(tide_builder *b, tide_call *call)
{
    key k;
    tide_tensor *part;
    bool has_indices = call->op->schema.param_count > 2;
    TIDE_TRY(read_key(&k, call->args[1].string, has_indices ? call->args[2].tensors : (tide_tensors){0}));
    TIDE_TRY(tide_build_subscript_get(&part, b, call->args[0].tensor, k.items, k.count));
    return tide_return(call, part);
}

TIDE_OP(index_view, "_index(Tensor input, string key) -> Tensor",
    .doc = "input[key], where the key holds no tensor.",
    .traits = TIDE_VIEW, .compose = get_part, .samples = "f[n,k+2], '-1, {1, 3, 2}'; f[n,k], '..., {}'");

TIDE_OP(index_tensors, "_index(Tensor input, string key, Tensor[] indices) -> Tensor",
    .doc = "input[key], where each ? in the key stands for the next of indices.",
    .traits = TIDE_ANY_DEVICES, .compose = get_part, .samples = "f[n,k], '{}, ?', {i(k)[m]}");

static tide_status set_part(tide_builder *b, tide_call *call)
{
    key k;
    TIDE_TRY(read_key(&k, call->args[1].string, tide_value_tensors(&call->args[3])));
    return tide_build_subscript_set(b, call->args[0].tensor, k.items, k.count, call->args[2]);
}

TIDE_OP(assignment, "_assignment(Tensor! input, string key, Operand value, Tensor[]? indices)",
    .doc = "input[key] = value, with the key of _index.",
    .traits = TIDE_ANY_DEVICES, .compose = set_part, .samples = "f[n,k], '-1', f[k]; f[n,k], '{}, ?', 2, {i(k)[m]}");
