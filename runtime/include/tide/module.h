/* The module tree: named parameters, buffers and children, in the order they were registered.
 *
 * A module may have several parents, but is never its own descendant. Modules that share a member
 * belong to one thread at a time. Nothing here recurses, so a tree may be of any depth. */
#pragma once

#include "tide/tensor.h"

TIDE_BEGIN_API

typedef struct tide_module tide_module;

/* A module with no members, in training mode. */
tide_status tide_module_new(tide_module **out, const char *class_name);

/* Returns `module`. Both accept NULL. */
tide_module *tide_module_retain(tide_module *module);
void tide_module_release(tide_module *module);

const char *tide_module_class_name(const tide_module *module);

/* Of this module alone: walk its children to reach the rest. */
bool tide_module_is_training(const tide_module *module);
void tide_module_set_training(tide_module *module, bool is_training);

/* Members ---------------------------------------------------------------------------------------- */

typedef enum tide_member_kind {
    TIDE_MEMBER_PARAMETER,
    TIDE_MEMBER_BUFFER,
    TIDE_MEMBER_CHILD,
} tide_member_kind;

/* "parameter", "buffer" or "module". */
const char *tide_member_kind_name(tide_member_kind kind);

/* With neither a tensor nor a child it is an empty slot, which reserves a name and a place. */
typedef struct tide_member {
    const char *name; /* not empty, and without a dot */
    tide_member_kind kind;
    tide_tensor *tensor;
    tide_module *child;
    bool is_transient; /* a buffer that is no part of the saved state */
} tide_member;

/* Adds a member, or replaces the one of that name and kind in its place. */
tide_status tide_module_register(tide_module *module, const tide_member *member);

/* What `module.name = value` means, for a value that is `tensor`, `child` or, if both are NULL,
 * something of the host's. A parameter or a module is registered, and a tensor replaces a buffer.
 * A parameter displaces a member of any kind, and a module a buffer; nothing else changes a name's
 * kind. Sets `*is_member` to false if the value is the host's to keep. */
tide_status tide_module_assign(bool *is_member, tide_module *module, const char *name, tide_tensor *tensor,
                               tide_module *child);

/* Drops the member's value, if there is one. The name is then free for any use, but a value of the
 * old kind gets the old place back. */
void tide_module_vacate(tide_module *module, const char *name);

/* These borrow members until the module next changes. `find` gives NULL for an unknown name, and
 * `next` after the last member; start it with `*position` at 0. */
const tide_member *tide_module_find(const tide_module *module, const char *name);
const tide_member *tide_module_next(const tide_module *module, size_t *position);

/* The member at a dotted path, which must not be an empty slot. */
tide_status tide_module_lookup(const tide_member **out, const tide_module *module, const char *path);

/* Walks ------------------------------------------------------------------------------------------ */

typedef struct tide_walk_options {
    bool parameters, buffers; /* children are always visited */
    bool is_shallow;          /* only the root's own members */
    bool keeps_duplicates;    /* visit what is shared under every name, not just the first */
} tide_walk_options;

/* Valid until the next step. */
typedef struct tide_visit {
    const tide_member *member; /* NULL once the walk is over */
    const char *path;          /* dotted, from the root */
    const char *name;          /* the last part of `path`, which outlives a change to the member */
    size_t depth;              /* 0 for the root's own members */
} tide_visit;

/* Visits a module's parameters, its buffers, and then each child followed by that child's members.
 * Empty slots are skipped. If the tree changes on the way, members may be missed. */
typedef struct tide_module_walk tide_module_walk;

tide_status tide_module_walk_new(tide_module_walk **out, tide_module *root, tide_walk_options options);
tide_status tide_module_walk_step(tide_visit *out, tide_module_walk *walk);
/* Accepts NULL. */
void tide_module_walk_free(tide_module_walk *walk);

/* Where `target` first appears under `root`; the text is empty if it does not, and keeps the end of
 * a path that is too long. */
tide_status tide_module_locate(tide_text *out, tide_module *root, const tide_module *target);

TIDE_END_API
