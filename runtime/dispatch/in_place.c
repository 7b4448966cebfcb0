/* The in-place twin of any op. It means `self = op(self, ...)` with the result in self's memory,
 * whatever overlaps, and skips the temporary where the kernel allows. */
#include "autograd/tape.h"
#include "dispatch/apply.h"
#include "dispatch/bind.h"
#include "dispatch/builder.h"
#include "dispatch/devices.h"
#include "dispatch/profiler.h"
#include "dispatch/sparse.h"
#include "global/lockstep.h"

static tide_status check_fits(const tide_tensor *result, const tide_tensor *self)
{
    TIDE_REQUIRE(tide_shape_equal(&result->shape, &self->shape),
                 "the result %s does not fit in place of %s\n  the shapes must be equal", TIDE_SHOW(result),
                 TIDE_SHOW(self));
    TIDE_REQUIRE(tide_dtype_category(result->dtype) <= tide_dtype_category(self->dtype),
                 "the result %s does not fit in place of %s\n"
                 "  floats cannot be stored as integers, nor numbers as bools",
                 TIDE_SHOW(result), TIDE_SHOW(self));
    return TIDE_OK;
}

static bool is_same_elements(const tide_tensor *a, const tide_tensor *b)
{
    return a->storage == b->storage && a->dtype == b->dtype && a->offset == b->offset &&
           tide_tensor_same_layout(a, b);
}

/* Points the arguments that the write would spoil, for the kernel or for the tape, at copies. */
static tide_status protect_args(tide_builder *b, tide_call *call, bool recording)
{
    const tide_tensor *self = call->args[0].tensor;
    unsigned saved = recording ? tide_tape_reads(call) : 0;
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_value *arg = &call->args[i];
        if (arg->kind == TIDE_VALUE_TENSORS) {
            tide_tensors copies = tide_builder_list(b, arg->tensors.count);
            for (size_t k = 0; k < copies.count; k++) {
                tide_tensor *item = arg->tensors.items[k];
                copies.items[k] = item->storage == self->storage ? TIDE_CALL(b, clone, item) : item;
            }
            arg->tensors = copies;
        } else if (arg->kind == TIDE_VALUE_TENSOR && arg->tensor->storage == self->storage) {
            bool is_harmless = i == 0 || !tide_tensor_may_overlap(arg->tensor, self) ||
                               (call->op->pointwise && is_same_elements(arg->tensor, self));
            if (saved & TIDE_ARG(i) || !is_harmless)
                arg->tensor = TIDE_CALL(b, clone, arg->tensor);
        }
    }
    return b->status;
}

/* `call` has its result described. */
static tide_status overwrite(tide_builder *b, tide_call *call, bool recording)
{
    tide_tensor *self = call->args[0].tensor, *result = call->results.tensors[0];
    TIDE_TRY(check_fits(result, self));
    TIDE_TRY(protect_args(b, call, recording));
    tide_tensor_adopt(result, self);

    /* The tape comes first: it can run out of memory, and the write cannot be undone. */
    tide_rewrite rewrite = {0};
    self->storage->version++;
    tide_status status = recording ? tide_tape_record(call) : TIDE_OK;
    if (recording && status == TIDE_OK)
        status = tide_tape_prepare_rewrite(&rewrite, self, result);
    if (status == TIDE_OK) {
        tide_tensor *first = call->args[0].tensor;
        call->args[0].tensor = self;
        status = tide_call_run(call);
        call->args[0].tensor = first;
    }
    if (status != TIDE_OK)
        self->storage->version--;
    tide_tape_finish_rewrite(&rewrite, status == TIDE_OK);
    return status;
}

/* What the op's parts save for their gradients must outlive the write, so they see copies. */
static tide_status compute_and_copy(tide_builder *b, tide_call *call, bool recording)
{
    tide_tensor *self = call->args[0].tensor;
    int count = call->op->schema.param_count;
    for (int i = 0; recording && i < count; i++) {
        tide_value *arg = &call->args[i];
        if (arg->kind == TIDE_VALUE_TENSOR && arg->tensor->storage == self->storage)
            arg->tensor = TIDE_CALL(b, clone, arg->tensor);
    }
    tide_tensor *result = tide_build(b, call->op, call->args, count).tensors[0];
    TIDE_TRY(b->status);
    TIDE_TRY(check_fits(result, self));
    if (result != self)
        TIDE_UPDATE(b, copy, self, result);
    return TIDE_OK;
}

/* A view's twin, such as squeeze_, changes which elements `self` shows and writes none. */
static tide_status become_view(tide_builder *b, const tide_call *call, bool recording)
{
    tide_tensor *self = call->args[0].tensor;
    if (recording)
        TIDE_TRY(tide_tape_check_writable(self));
    TIDE_TRY(tide_settle_layout(self));
    tide_tensor *view = tide_build(b, call->op, call->args, call->op->schema.param_count).tensors[0];
    TIDE_TRY(b->status);
    return tide_tape_become_view(self, view);
}

static tide_status write_in_place(tide_builder *b, tide_call *call, bool tracked)
{
    const tide_op *op = call->op;
    tide_tensor *self = call->args[0].tensor;
    bool recording = tracked && !tide_get_modes().no_grad;
    if (call->has_mixed_devices)
        return tide_update_on_one_device(b, call, recording);
    if (call->has_sparse_args)
        return tide_sparse_in_place(b, call, recording);
    if (op->traits & TIDE_VIEW)
        return become_view(b, call, recording);
    TIDE_TRY(tide_check_writable(self, recording));
    recording &= tide_dtype_is_floating(self->dtype);

    if (op->traits & TIDE_OVERWRITES && !op->infer && !recording) {
        call->may_overwrite = true;
        return op->compose(b, call);
    }
    /* Without a gradient function, the copy's is what tells the tape that the old value is gone. */
    bool can_overwrite = op->infer && (op->pointwise || op->traits & TIDE_OVERWRITES);
    if (!can_overwrite || (recording && !op->vjp) || tide_call_decomposes(call, recording))
        return compute_and_copy(b, call, recording);
    TIDE_TRY(op->infer(call));
    return overwrite(b, call, recording);
}

tide_status tide_dispatch_in_place(const tide_op *op, const tide_value *args, int count)
{
    TIDE_REQUIRE(count > 0 && args[0].kind == TIDE_VALUE_TENSOR,
                 "the first argument must be the tensor to write to");
    tide_call call;
    bool tracked;
    TIDE_TRY(tide_bind(&call, &tracked, op, args, count));
    tide_builder builder = {0};
    tide_status status = write_in_place(&builder, &call, tracked);
    tide_results_release(&call.results);
    return tide_builder_finish(&builder, status);
}

tide_status tide_apply_in_place(const tide_op *op, const tide_value *args, int count)
{
    const char *name = tide_latest_op = op->schema.name;
    TIDE_REQUIRE(op->schema.has_in_place || op->schema.in_place_param >= 0, "%s_: has no in-place form",
                 name);
    tide_status status = TIDE_IN_LOCKSTEP(TIDE_PROFILED(tide_dispatch_in_place(op, args, count), name, "_"));
    return tide_blame(status, name, "_");
}
