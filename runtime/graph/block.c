/* Where nodes are: their order in a block, the blocks within them, and their end.
 *
 * Blocks never nest deeper than TIDE_IR_MAX_NESTING, so any function may recurse into them. */
#include "graph/store.h"

/* Nesting -------------------------------------------------------------------------------------- */

static tide_ir_node *parent_of(const tide_ir_node *node)
{
    return node->block ? node->block->owner : NULL;
}

static int depth_of(const tide_ir_node *node)
{
    int depth = 0;
    while ((node = parent_of(node)))
        depth++;
    return depth;
}

static int height_of(const tide_ir_node *node)
{
    int height = node->blocks.count > 0;
    for (size_t i = 0; i < node->blocks.count; i++)
        TIDE_IR_EACH_NODE (inner, node->blocks.items[i])
            height = (int)tide_max(height, 1 + height_of(inner));
    return height;
}

static tide_status check_nesting(int depth)
{
    TIDE_REQUIRE(depth <= TIDE_IR_MAX_NESTING, "blocks cannot nest more than %d deep", TIDE_IR_MAX_NESTING);
    return TIDE_OK;
}

/* Whether `node` is somewhere within the blocks of `outer`. */
static bool is_within(const tide_ir_node *node, const tide_ir_node *outer)
{
    do
        node = parent_of(node);
    while (node && node != outer);
    return node != NULL;
}

tide_status tide_ir_add_block(tide_ir_block **out, tide_ir_node *node)
{
    tide_ir_block *block;
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(!tide_ir_is_block_end(node), "a %s node cannot have blocks", node->kind);
    TIDE_REQUIRE(node->blocks.count < TIDE_IR_MAX_ARITY, "a node has at most %d blocks", TIDE_IR_MAX_ARITY);
    TIDE_TRY(check_nesting(depth_of(node) + 1));
    TIDE_TRY(TIDE_IR_RESERVE(node->blocks, 1));
    TIDE_TRY(tide_ir_new_block(&block, node->graph, node));
    node->blocks.items[node->blocks.count++] = block;
    if (out)
        *out = block;
    return TIDE_OK;
}

/* Order ---------------------------------------------------------------------------------------- */

static const int64_t stride = INT64_C(1) << 40, farthest = INT64_C(1) << 61;

static void spread(tide_ir_node *first, int64_t count, int64_t start, int64_t step)
{
    for (int64_t i = 0; i < count; i++, first = first->next)
        first->position = start + i * step;
}

static void renumber(const tide_ir_block *block)
{
    int64_t count = 0;
    TIDE_IR_EACH_NODE (node, block)
        count++;
    spread(block->ret->next, count, 0, tide_min(stride, farthest / 2 / tide_max(count, 1)));
}

/* A node that finds no gap spreads out the shortest run of its successors that is sparse enough (Dietz and
 * Sleator), so inserting at one spot again and again does not renumber the whole block each time. */
static void assign_position(tide_ir_node *node)
{
    const tide_ir_node *end = node->block->ret, *beyond = node->next;
    if (node->prev == end) {
        node->position = beyond == end ? 0 : beyond->position - stride;
        if (node->position < -farthest)
            renumber(node->block);
        return;
    }
    int64_t base = node->prev->position, count = 1;
    for (; beyond != end && beyond->position - base <= count * count; beyond = beyond->next)
        count++;
    int64_t step = beyond == end ? stride : (beyond->position - base) / (count + 1);
    if (count > (farthest - base) / step)
        renumber(node->block);
    else
        spread(node, count, base + step, step);
}

bool tide_ir_is_before(const tide_ir_node *node, const tide_ir_node *other)
{
    if (node->block != other->block) {
        int depth = depth_of(node), other_depth = depth_of(other);
        for (; depth > other_depth; depth--)
            node = parent_of(node);
        for (; other_depth > depth; other_depth--)
            other = parent_of(other);
        for (; depth > 0 && node->block != other->block; depth--) {
            node = parent_of(node);
            other = parent_of(other);
        }
    }
    return node->block && node->block == other->block && node->position < other->position;
}

bool tide_ir_is_visible(const tide_ir_value *value, const tide_ir_node *user)
{
    while (user && user->block != value->node->block)
        user = parent_of(user);
    return user && user->block && value->node->position < user->position;
}

static void unlink_node(tide_ir_node *node)
{
    if (node->block) {
        node->prev->next = node->next;
        node->next->prev = node->prev;
    }
}

static tide_status check_anchor(const tide_ir_node *anchor, const tide_graph *graph)
{
    TIDE_REQUIRE(!anchor->is_destroyed, "the %s node has been destroyed", anchor->kind);
    TIDE_REQUIRE(anchor->graph == graph, "the %s node belongs to another graph", anchor->kind);
    TIDE_REQUIRE(anchor->block, "the %s node is not in a block", anchor->kind);
    return TIDE_OK;
}

static tide_status check_room_before(const tide_ir_node *anchor, const tide_graph *graph)
{
    TIDE_TRY(check_anchor(anchor, graph));
    TIDE_REQUIRE(anchor != anchor->block->param, "nothing can come before a block's prim::Param");
    return TIDE_OK;
}

tide_status tide_ir_place_before(tide_ir_node *node, tide_ir_node *anchor)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(check_room_before(anchor, node->graph));
    TIDE_REQUIRE(!tide_ir_is_block_end(node), "a block's %s cannot move", node->kind);
    TIDE_REQUIRE(!is_within(anchor, node), "the %s node cannot go inside itself", node->kind);
    if (node == anchor)
        return TIDE_OK;
    if (node->block != anchor->block)
        TIDE_TRY(check_nesting(depth_of(anchor) + height_of(node)));
    unlink_node(node);
    node->block = anchor->block;
    node->prev = anchor->prev;
    node->next = anchor;
    node->prev->next = anchor->prev = node;
    assign_position(node);
    return TIDE_OK;
}

tide_status tide_ir_place_after(tide_ir_node *node, tide_ir_node *anchor)
{
    TIDE_TRY(check_anchor(anchor, node->graph));
    return tide_ir_place_before(node, (anchor == anchor->block->param ? anchor->block->ret : anchor)->next);
}

tide_status tide_graph_set_insert_point(tide_graph *graph, tide_ir_node *before)
{
    TIDE_TRY(check_room_before(before, graph));
    graph->insert_point = before;
    return TIDE_OK;
}

/* Destroying ----------------------------------------------------------------------------------- */

/* What is about to go: all of a node's blocks, or one of them. */
typedef struct doomed {
    const tide_ir_node *owner;
    const tide_ir_block *block;
} doomed;

static bool is_doomed(const tide_ir_node *node, doomed part)
{
    while (node && parent_of(node) != part.owner)
        node = parent_of(node);
    return node && (!part.block || node->block == part.block);
}

static tide_status check_no_escape(const tide_ir_block *block, doomed part);

static tide_status check_node_has_no_escape(const tide_ir_node *node, doomed part)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        const tide_ir_value *value = node->outputs.items[i];
        for (size_t k = 0; k < value->uses.count; k++)
            TIDE_REQUIRE(is_doomed(value->uses.items[k].user, part),
                         "output %zu of the %s node is still used by %s", i + 1, node->kind,
                         value->uses.items[k].user->kind);
    }
    for (size_t i = 0; i < node->blocks.count; i++)
        TIDE_TRY(check_no_escape(node->blocks.items[i], part));
    return TIDE_OK;
}

static tide_status check_no_escape(const tide_ir_block *block, doomed part)
{
    TIDE_TRY(check_node_has_no_escape(block->param, part));
    TIDE_TRY(check_node_has_no_escape(block->ret, part));
    TIDE_IR_EACH_NODE (node, block)
        TIDE_TRY(check_node_has_no_escape(node, part));
    return TIDE_OK;
}

/* Last first. `visit` may bury the node. */
static void visit_backwards(tide_ir_block *block, void (*visit)(tide_ir_node *))
{
    for (tide_ir_node *node = block->ret->prev, *prev; node != block->ret; node = prev) {
        prev = node->prev;
        visit(node);
    }
    visit(block->ret);
    visit(block->param);
}

static void disconnect(tide_ir_node *node)
{
    for (size_t i = node->blocks.count; i > 0; i--)
        visit_backwards(node->blocks.items[i - 1], disconnect);
    while (node->inputs.count > 0)
        tide_ir_remove_input(node, node->inputs.count - 1);
}

static void bury(tide_ir_node *node)
{
    for (size_t i = node->blocks.count; i > 0; i--) {
        visit_backwards(node->blocks.items[i - 1], bury);
        node->blocks.items[i - 1]->is_destroyed = true;
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        tide_ir_bury_value(node->outputs.items[i]);
    if (node->graph->insert_point == node)
        node->graph->insert_point = node->graph->block->ret;
    tide_ir_bury_node(node);
}

tide_status tide_ir_erase_block(tide_ir_node *node, size_t index)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(index < node->blocks.count, "block %zu is out of range: the %s node has %zu", index + 1,
                 node->kind, node->blocks.count);
    tide_ir_block *block = node->blocks.items[index];
    TIDE_TRY(check_no_escape(block, (doomed){node, block}));
    visit_backwards(block, disconnect);
    visit_backwards(block, bury);
    block->is_destroyed = true;
    TIDE_IR_REMOVE(node->blocks, index);
    return TIDE_OK;
}

tide_status tide_ir_destroy(tide_ir_node *node)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(!tide_ir_is_block_end(node), "a block's %s goes only with the block", node->kind);
    TIDE_TRY(check_node_has_no_escape(node, (doomed){node, NULL}));
    if (node->graph->insert_point == node)
        node->graph->insert_point = node->next;
    disconnect(node);
    unlink_node(node);
    bury(node);
    return TIDE_OK;
}
