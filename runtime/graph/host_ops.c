/* What a prim::LuaOp calls, which copies of the node share. */
#include <stdlib.h>

#include "autograd/node.h"
#include "graph/store.h"

void tide_ir_release_host_op(tide_ir_host_op *op)
{
    if (op && __atomic_sub_fetch(&op->references, 1, __ATOMIC_ACQ_REL) == 0) {
        tide_callback_release(&op->callback);
        free(op);
    }
}

static const char *append_text(char **end, const char *text)
{
    const char *start = *end;
    *end = stpcpy(*end, text) + 1;
    return start;
}

static tide_status replace_host_op(tide_ir_node *node, const tide_ir_host_op *op)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(tide_ir_is(node, "prim::LuaOp"), "only a prim::LuaOp calls a function, not %s", node->kind);
    TIDE_REQUIRE(op->cconv[strspn(op->cconv, "cd")] == '\0',
                 "a cconv has only the letters c and d, unlike \"%.80s\"", op->cconv);
    size_t size = sizeof *op + strlen(op->name) + 1 + strlen(op->cconv) + 1;
    for (size_t i = 0; i < op->scalar_count; i++)
        size += sizeof(char *) + strlen(op->scalars[i]) + 1;
    tide_ir_host_op *copy = tide_malloc(size, 1);
    if (!copy)
        return TIDE_OUT_OF_MEMORY;

    const char **scalars = (const char **)(copy + 1);
    char *end = (char *)(scalars + op->scalar_count);
    *copy = (tide_ir_host_op){
        .scalars = scalars, .scalar_count = op->scalar_count, .callback = op->callback, .references = 1};
    copy->name = append_text(&end, op->name);
    copy->cconv = append_text(&end, op->cconv);
    for (size_t i = 0; i < op->scalar_count; i++)
        scalars[i] = append_text(&end, op->scalars[i]);
    tide_ir_release_host_op(node->host_op);
    node->host_op = copy;
    return TIDE_OK;
}

tide_status tide_ir_set_host_op(tide_ir_node *node, const tide_ir_host_op *op)
{
    tide_callback callback = op->callback;
    tide_status status = replace_host_op(node, op);
    if (status != TIDE_OK)
        tide_callback_release(&callback);
    return status;
}

tide_status tide_ir_set_ignore_on_export(tide_ir_node *node, bool ignore)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(tide_ir_is(node, "prim::LuaOp"), "only a prim::LuaOp can be ignored on export, not %s",
                 node->kind);
    node->ignore_on_export = ignore;
    return TIDE_OK;
}

tide_status tide_ir_clone_from(tide_ir_node *node, const tide_ir_node *source)
{
    TIDE_REQUIRE(tide_ir_is(node, "prim::LuaOp") == tide_ir_is(source, "prim::LuaOp"),
                 "a %s node cannot be cloned from a %s node", node->kind, source->kind);
    TIDE_TRY(tide_ir_copy_attributes(node, source));
    TIDE_TRY(tide_ir_set_scope(node, source->scope));
    TIDE_TRY(tide_ir_set_location(node, source->location));
    tide_ir_host_op *shared = source->host_op;
    if (shared)
        __atomic_fetch_add(&shared->references, 1, __ATOMIC_RELAXED);
    tide_ir_release_host_op(node->host_op);
    node->host_op = shared;
    node->ignore_on_export = source->ignore_on_export;
    return TIDE_OK;
}
