/* Depth-first walks of a module tree, on a stack in the heap. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "tide/module.h"

/* A module's members are gone through once for each kind. */
typedef struct frame {
    tide_module *module; /* retained, so that the tree may change between steps */
    tide_member_kind kind;
    size_t position;
    size_t prefix_length; /* of the path to its members, with the final dot */
} frame;

struct tide_module_walk {
    tide_walk_options options;
    frame *frames;
    size_t depth, frame_capacity;
    char *path;
    size_t path_capacity;
    void *seen; /* a tsearch tree of the addresses of tensors and modules */
};

static tide_status enter(tide_module_walk *walk, tide_module *module, size_t prefix_length)
{
    if (walk->depth == walk->frame_capacity) {
        size_t capacity = 2 * walk->frame_capacity + 8;
        frame *frames = tide_realloc(walk->frames, capacity, sizeof *frames);
        if (!frames)
            return TIDE_OUT_OF_MEMORY;
        walk->frames = frames;
        walk->frame_capacity = capacity;
    }
    walk->frames[walk->depth++] =
        (frame){tide_module_retain(module), TIDE_MEMBER_PARAMETER, .prefix_length = prefix_length};
    return TIDE_OK;
}

static void leave(tide_module_walk *walk)
{
    tide_module_release(walk->frames[--walk->depth].module);
}

tide_status tide_module_walk_new(tide_module_walk **out, tide_module *root, tide_walk_options options)
{
    tide_module_walk *walk = tide_calloc(1, sizeof *walk);
    if (!walk || enter(walk, root, 0) != TIDE_OK) {
        free(walk);
        return TIDE_OUT_OF_MEMORY;
    }
    walk->options = options;
    *out = walk;
    return TIDE_OK;
}

static void keep(void *borrowed)
{
    (void)borrowed;
}

void tide_module_walk_free(tide_module_walk *walk)
{
    if (!walk)
        return;
    while (walk->depth > 0)
        leave(walk);
    tdestroy(walk->seen, keep);
    free(walk->frames);
    free(walk->path);
    free(walk);
}

static const void *value_of(const tide_member *member)
{
    return member->child ? (const void *)member->child : member->tensor;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool is_wanted(const tide_module_walk *walk, const tide_member *member)
{
    bool is_asked_for = member->kind == TIDE_MEMBER_PARAMETER ? walk->options.parameters
                        : member->kind == TIDE_MEMBER_BUFFER  ? walk->options.buffers
                                                              : true;
    return is_asked_for && value_of(member) && !tfind(value_of(member), &walk->seen, compare_addresses);
}

/* The next member to visit, which belongs to the module on top of the stack. */
static const tide_member *advance(tide_module_walk *walk)
{
    while (walk->depth > 0) {
        frame *top = &walk->frames[walk->depth - 1];
        for (const tide_member *member; (member = tide_module_next(top->module, &top->position));)
            if (member->kind == top->kind && is_wanted(walk, member))
                return member;
        top->position = 0;
        if (top->kind == TIDE_MEMBER_CHILD)
            leave(walk);
        else
            top->kind++;
    }
    return NULL;
}

static tide_status set_path(tide_module_walk *walk, size_t prefix_length, const char *name)
{
    size_t size = prefix_length + strlen(name) + 1;
    if (size > walk->path_capacity) {
        char *path = tide_realloc(walk->path, 2, size);
        if (!path)
            return TIDE_OUT_OF_MEMORY;
        walk->path = path;
        walk->path_capacity = 2 * size;
    }
    if (prefix_length > 0)
        walk->path[prefix_length - 1] = '.';
    memcpy(walk->path + prefix_length, name, size - prefix_length);
    return TIDE_OK;
}

tide_status tide_module_walk_step(tide_visit *out, tide_module_walk *walk)
{
    const tide_member *member = advance(walk);
    if (!member) {
        *out = (tide_visit){0};
        return TIDE_OK;
    }
    size_t depth = walk->depth - 1, prefix_length = walk->frames[depth].prefix_length;
    TIDE_TRY(set_path(walk, prefix_length, member->name));
    if (!walk->options.keeps_duplicates && !tsearch(value_of(member), &walk->seen, compare_addresses))
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: cannot walk a module tree");
    if (member->child && !walk->options.is_shallow)
        TIDE_TRY(enter(walk, member->child, prefix_length + strlen(member->name) + 1));
    *out = (tide_visit){member, walk->path, walk->path + prefix_length, depth};
    return TIDE_OK;
}

static tide_text end_of(const char *path)
{
    tide_text text;
    size_t length = strlen(path), room = sizeof text.text - sizeof "...";
    snprintf(text.text, sizeof text.text, "%s%s", length > room ? "..." : "",
             length > room ? path + length - room : path);
    return text;
}

tide_status tide_module_locate(tide_text *out, tide_module *root, const tide_module *target)
{
    tide_module_walk *walk;
    TIDE_TRY(tide_module_walk_new(&walk, root, (tide_walk_options){0}));
    tide_visit visit;
    tide_status status;
    do
        status = tide_module_walk_step(&visit, walk);
    while (status == TIDE_OK && visit.member && visit.member->child != target);
    if (status == TIDE_OK)
        *out = end_of(visit.member ? visit.path : "");
    tide_module_walk_free(walk);
    return status;
}
