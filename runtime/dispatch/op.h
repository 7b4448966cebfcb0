/* What an op is made of. One descriptor is the only place that knows an op: the bindings, the
 * reference page and the generic spec all read it from the registry. */
#pragma once

#include "core/tensor.h"
#include "tide/op.h"

typedef struct tide_builder tide_builder;

/* One application of an op. Every argument is present and fits its parameter, dims are
 * non-negative, a `float` is a TIDE_VALUE_FLOAT, and all tensors are on `device`. */
struct tide_call {
    const tide_op *op;
    tide_device device;
    tide_dtype promoted; /* the common dtype of a pointwise op's operands */
    bool may_overwrite;  /* see TIDE_OVERWRITES */
    bool has_sparse_args, has_queued_args, has_mixed_devices;
    /* Set by a compiler. Where a kernel may keep what it derives from its second argument, which is the same
     * as the last time; NULL at first. And the back end's own note of what to do with the result. */
    tide_tensor **packed_weight;
    const void *epilogue;
    tide_results results;
    tide_value args[TIDE_MAX_ARGS];
    int64_t dim_lists[2][TIDE_MAX_DIMS]; /* what Dim[] arguments point to */
};

/* What a gradient function reads and writes. The tape sums each gradient down to its argument's
 * shape and converts it to its dtype, so broadcasting and promotion need no code.
 *
 * A tensor that the op does not list in `reads` has only its shape and dtype here. */
typedef struct tide_vjp {
    const tide_value *args;
    tide_tensor *const *results;
    tide_tensor *const *grad_out; /* NULL where none arrived; never all of them */
    /* By argument. Item i of a list, of which there may be one, is at param_count + i. */
    const bool *wanted;
    tide_tensor **grad_in; /* starts out NULL, which means zero */
} tide_vjp;

typedef tide_status tide_composite(tide_builder *b, tide_call *call);

/* How a kernel runs on the pieces of global tensors. Without a rule, every rank gets the whole of each
 * argument. Pointwise ops and reductions have their `splits` from their family, and views need none. */
typedef struct tide_sharding {
    /* A pattern for each parameter that takes tensors or a Size, then for each result: "*mk,*kn->*mn". Dims
     * with one letter may be split together, and a result without that letter is then a partial sum. `_` is a
     * dim that stays whole, as does any that a Dim argument names. `*` is any number of dims, each with a
     * letter of its own, and `~` any number of `_`. A pattern may start with
     *   +   for an argument that is added to such a sum, and so must count once
     *   ?   for a first argument whose values are not read, and whose layout the result takes
     *   =   for a result that every rank computes whole */
    const char *splits;
    /* In place of `splits`, where they depend on the call. May give NULL. */
    const char *(*splits_for)(const tide_call *call);
    /* Where the op is linear, as words with a letter for each pattern: P for partial sums,
     * B for broadcast. */
    const char *sums;
    /* The call in other ops on the global tensors, for when it has no splits. It is not recorded. */
    tide_composite *across;
    /* All arguments with tensors are lists, and their items correspond element by element. */
    bool zips;
    /* An int parameter that grows by the row-major position where the first argument's piece starts; or 0. */
    int position_param;
} tide_sharding;

/* Bits of `reads` and `auxiliary`. */
#define TIDE_ARG(i) (1u << (i))
#define TIDE_RESULT(i) (1u << (TIDE_MAX_ARGS + (i)))

typedef enum tide_trait {
    /* Has a twin, NAME_, that writes to the first argument. If the signature itself says NAME_,
     * users get only the twin. */
    TIDE_IN_PLACE = 1 << 0,
    /* The kernel may be given the first argument's elements as its result, which the other
     * arguments then do not overlap. It changes nothing if it fails. True of all pointwise ops.
     * A composite may instead, if the call has `may_overwrite`, update that argument and return it. */
    TIDE_OVERWRITES = 1 << 1,
    TIDE_VIEW = 1 << 2,          /* users may rely on the result sharing the first argument's memory */
    TIDE_CONSTANT = 1 << 3,      /* no gradient flows through it, although it may give floats */
    TIDE_UNSPECIFIED = 1 << 4,   /* the result's values are arbitrary */
    TIDE_SPARSE = 1 << 5,        /* it makes sparse tensors, or sees them as they are */
    TIDE_CHECKS_VALUES = 1 << 6, /* its kernel may refuse the elements that it is given */
    TIDE_PACKS_WEIGHT = 1 << 7,  /* its kernel can use the call's `packed_weight` */
    TIDE_ANY_DEVICES = 1 << 8,   /* its composite takes tensors on any mixture of local devices */

    /* For pointwise ops. */
    TIDE_TO_FLOAT = 1 << 9,   /* integers become float32 */
    TIDE_TO_NUMBER = 1 << 10, /* bools become int64 */
    TIDE_PREDICATE = 1 << 11, /* the result is bool */
    TIDE_DIVIDES = 1 << 12,   /* an integer zero in the second argument is an error */
} tide_trait;

/* What autocast makes of an op's float16, bfloat16 and float32 arguments, unless the call names a dtype. */
typedef enum tide_cast_rule {
    TIDE_CAST_KEEP,
    TIDE_CAST_LOWER, /* the 16-bit dtype that was asked for */
    TIDE_CAST_FLOAT32,
    TIDE_CAST_WIDEST,        /* their common dtype */
    TIDE_CAST_WIDENS_ITSELF, /* as FLOAT32, but the composite asks tide_is_autocast and needs no copies */
} tide_cast_rule;

/* For a descriptor. PyTorch's rules differ between the two. */
#define TIDE_AUTOCAST(on_cpu, on_cuda) .autocast = {TIDE_CAST_##on_cpu, TIDE_CAST_##on_cuda}

struct tide_op {
    const char *id;
    const char *signature; /* tide_param_type has the grammar */
    const char *doc;
    tide_scope scope;
    unsigned traits;
    /* What the first tensor may be, or a pointwise op's promoted operands. 0 allows all. */
    unsigned dtypes;
    tide_cast_rule autocast[TIDE_DEVICE_GLOBAL]; /* by type of device */

    /* Checks the arguments and describes the results with tide_infer*, reading no element. Only an
     * op whose shapes depend on values has a kernel without it, and that makes its own results. */
    tide_status (*infer)(tide_call *call);

    /* The op in terms of others, ending in tide_return. If the op also has a kernel, this is the
     * kernel's oracle; it runs on devices without one, and when a gradient is needed but there is
     * no `vjp`, which is how a fused backward kernel gets its own derivative. With a `vjp` and no
     * `infer`, it goes on the tape as one op, and must return tensors of its own making. */
    tide_composite *compose;

    /* Written in ops, so that it can be differentiated again. */
    void (*vjp)(tide_builder *b, tide_vjp *v);
    /* The values that each argument's gradient needs. The tape keeps no others alive. */
    unsigned reads[TIDE_MAX_ARGS];
    unsigned auxiliary; /* floating-point results that carry no gradient */

    /* Families whose kernels back ends derive from a scalar expression. */
    const struct tide_pointwise *pointwise;
    const struct tide_reduction *reduction;

    tide_sharding sharding;

    /* Argument lists for the generic spec, as a user would write them (so counting from 1) and
     * separated by ";". Pointwise ops and reductions need none.
     *   f[n,k]   floats from `domain`      p[c]    floats from [0.5, 2]
     *   b[n]     bools                     i(c)[n] int64 positions in 1..c
     *   w[n,k]   matrices whose singular values are far from 0 and from each other
     *   s[n,n]   the same, made symmetric before each call
     * Any other single letter is a size from 1 to 5, and a capital one from 1 to 70, which crosses
     * vector widths. "f[n,2*k], {1,2}, keepdim=true" has a list and a keyword. */
    const char *samples;
    double domain[2]; /* {0, 0} means {-2, 2} */

    /* Filled in at load. */
    tide_schema schema;
    size_t index;
    int requires_grad_param; /* a factory's `bool requires_grad`, or -1 */
    bool writes_args;
};

/* Defines an op, which the registry finds through the linker. */
#define TIDE_OP(name, op_signature, ...) \
    tide_op tide_op_##name = {.id = #name, .signature = op_signature, __VA_ARGS__}; \
    static tide_op *tide_op_entry_##name __attribute__((used, section("tide_ops"))) = &tide_op_##name

/* An op by its id. A misspelt one fails to link. */
#define TIDE_OP_REF(name) \
    __extension__({ \
        extern tide_op tide_op_##name; \
        &tide_op_##name; \
    })

/* Reading arguments ----------------------------------------------------------------------- */

/* Item `i` of an int[N], where one item stands for all. */
static inline int64_t tide_ints_at(tide_ints ints, int i)
{
    return ints.items[ints.count == 1 ? 0 : i];
}

static inline bool tide_is_none(tide_value value)
{
    return value.kind == TIDE_VALUE_NONE;
}

/* A Scalar as a double. */
static inline double tide_scalar_real(tide_value scalar)
{
    return scalar.kind == TIDE_VALUE_FLOAT ? scalar.real : (double)scalar.integer;
}

/* A `DType?` */
static inline tide_dtype tide_dtype_or(tide_value dtype, tide_dtype fallback)
{
    return tide_is_none(dtype) ? fallback : (tide_dtype)dtype.integer;
}

/* The tensors in any value: none, one or a list's. They may point into `value`. */
static inline tide_tensors tide_value_tensors(const tide_value *value)
{
    if (value->kind == TIDE_VALUE_TENSORS)
        return value->tensors;
    return (tide_tensors){(tide_tensor **)&value->tensor, value->kind == TIDE_VALUE_TENSOR};
}

/* Argument `i`, which must be declared as a Size: no other list is known to fit in a shape. */
tide_shape tide_size_arg(const tide_call *call, int i);

/* Describing results, in `infer` ----------------------------------------------------------- */

/* `strides` must be gapless; NULL means row-major. */
tide_status tide_infer(tide_call *call, int result, tide_dtype dtype, const tide_shape *shape,
                       const int64_t *strides);

/* With its dims in the order that `model`, of the same rank, has them in memory. */
tide_status tide_infer_like(tide_call *call, int result, tide_dtype dtype, const tide_shape *shape,
                            const tide_tensor *model);

/* The first result has the first argument's dtype, shape and layout. */
tide_status tide_infer_like_input(tide_call *call);

/* A view of the first argument, which needs no kernel. `offset` is from its first element. */
tide_status tide_infer_view(tide_call *call, const tide_shape *shape, const int64_t *strides, int64_t offset);
