#include "dispatch/devices.h"

#include "compile/compiler.h"
#include "core/cuda.h"
#include "core/placement.h"
#include "dispatch/apply.h"
#include "dispatch/builder.h"

/* As in PyTorch, such a tensor stands for a number beside tensors on any device. */
static bool is_host_scalar(const tide_op *op, int param, const tide_tensor *tensor)
{
    bool takes_numbers = op->pointwise || op->schema.params[param].type == TIDE_PARAM_OPERAND;
    return takes_numbers && tensor->device.type == TIDE_DEVICE_CPU && tensor->shape.rank == 0;
}

static tide_status refuse_mixture(const char *name, tide_device device, tide_device other)
{
    bool has_global = tide_is_global(device) || tide_is_global(other);
    return TIDE_FAIL(TIDE_INVALID, "%s is on %s, but the first tensor is on %s\n  hint: %s", name,
                     tide_device_name(device).text, tide_device_name(other).text,
                     has_global ? "to_global gives a tensor a placement" : "x:to(device) moves a tensor");
}

tide_status tide_choose_device(tide_call *call)
{
    const tide_op *op = call->op;
    bool crosses = op->traits & TIDE_ANY_DEVICES || op == TIDE_OP_REF(copy), is_open = true;
    for (int i = 0; i < op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++) {
            const tide_tensor *tensor = tensors.items[k];
            bool is_local = !tide_is_global(tensor->device) && !tide_is_global(call->device);
            if (is_local && (crosses || is_host_scalar(op, i, tensor)))
                continue;
            if (is_local && is_open && op->pointwise)
                call->device = tensor->device;
            is_open = false;
            if (!tide_device_equal(tensor->device, call->device))
                return refuse_mixture(op->schema.params[i].name, tensor->device, call->device);
        }
    }
    call->has_mixed_devices = !(op->traits & TIDE_ANY_DEVICES);
    return TIDE_OK;
}

static void bring_args(tide_builder *b, tide_call *call)
{
    for (int i = 0; i < call->op->schema.param_count; i++)
        if (call->args[i].kind == TIDE_VALUE_TENSOR)
            call->args[i].tensor = TIDE_CALL(b, to_device, call->args[i], call->device);
}

tide_status tide_apply_on_one_device(tide_builder *b, tide_call *call)
{
    bring_args(b, call);
    return tide_return_all(call, tide_build(b, call->op, call->args, call->op->schema.param_count));
}

tide_status tide_update_on_one_device(tide_builder *b, tide_call *call, bool recording)
{
    tide_tensor *self = call->args[0].tensor;
    if (!tide_device_equal(self->device, call->device))
        return refuse_mixture("an operand", call->device, self->device);
    if (call->op != TIDE_OP_REF(copy) || recording || call->has_sparse_args) {
        bring_args(b, call);
        tide_build_in_place(b, call->op, call->args, call->op->schema.param_count);
        return TIDE_OK;
    }
    TIDE_TRY(call->op->infer(call));
    TIDE_TRY(tide_check_writable(self, false));
    self->storage->version++;
    return tide_transfer_elements(self, call->args[1].tensor, !call->args[2].integer);
}

tide_status tide_transfer_elements(tide_tensor *target, tide_tensor *source, bool is_blocking)
{
    const tide_cuda_module *cuda;
    TIDE_TRY(tide_cuda_load(&cuda, 0));
    TIDE_TRY(tide_await_refusals(tide_get_modes().compiler));
    /* The back end itself orders a copy after those that still use pinned memory. */
    TIDE_TRY(tide_storage_run_queue(source->storage));
    TIDE_TRY(tide_storage_run_queue(target->storage));
    return cuda->transfer(target, source, is_blocking);
}
