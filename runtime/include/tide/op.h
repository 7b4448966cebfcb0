/* The op registry, and the one function that applies an op. */
#pragma once

#include "tide/random.h"
#include "tide/tensor.h"

TIDE_BEGIN_API

enum { TIDE_MAX_ARGS = 16, TIDE_MAX_RESULTS = 4 };

/* Arguments ------------------------------------------------------------------------------- */

typedef struct tide_ints {
    const int64_t *items;
    size_t count;
} tide_ints;

typedef struct tide_floats {
    const double *items;
    size_t count;
} tide_floats;

typedef struct tide_tensors {
    tide_tensor **items;
    size_t count;
} tide_tensors;

typedef enum tide_value_kind {
    TIDE_VALUE_NONE,
    TIDE_VALUE_BOOL,
    TIDE_VALUE_INT, /* also dims, positions, dtypes and choices */
    TIDE_VALUE_FLOAT,
    TIDE_VALUE_INTS,
    TIDE_VALUE_FLOATS,
    TIDE_VALUE_TENSOR,
    TIDE_VALUE_TENSORS,
    TIDE_VALUE_DEVICE,
    TIDE_VALUE_STRING,
    TIDE_VALUE_GENERATOR,
} tide_value_kind;

/* One argument; it borrows what it points to. All zeros is None. */
typedef struct tide_value {
    tide_value_kind kind;
    union {
        tide_ints ints;
        tide_floats floats;
        tide_tensors tensors;
        int64_t integer; /* BOOL and INT */
        double real;
        tide_tensor *tensor;
        tide_device device;
        const char *string;
        tide_generator *generator;
    };
} tide_value;

/* Fails if `scalar` is outside the range of an integer `dtype`. Fractions pass, to be truncated. */
tide_status tide_check_scalar_fits(tide_value scalar, tide_dtype dtype);

/* Schemas --------------------------------------------------------------------------------- */

/* Each comment starts with the type's spelling in a signature. */
typedef enum tide_param_type {
    TIDE_PARAM_TENSOR,    /* Tensor; Tensor! if the op writes to it */
    TIDE_PARAM_TENSORS,   /* Tensor[]; Tensor![] likewise; Tensor... if callers may spread it */
    TIDE_PARAM_MASK,      /* Mask: a bool tensor */
    TIDE_PARAM_OPERAND,   /* Operand: a tensor, a number or a bool */
    TIDE_PARAM_SCALAR,    /* Scalar: a number or a bool, kept as it is */
    TIDE_PARAM_BOOL,      /* bool */
    TIDE_PARAM_INT,       /* int */
    TIDE_PARAM_FLOAT,     /* float */
    TIDE_PARAM_INTS,      /* int[]; int[2] has two items, or one that stands for both */
    TIDE_PARAM_FLOATS,    /* float[]; only for composites, as the tape keeps no copy */
    TIDE_PARAM_SIZE,      /* Size: at most TIDE_MAX_DIMS ints */
    TIDE_PARAM_DIM,       /* Dim: a dim of the first tensor; negative counts from the end */
    TIDE_PARAM_NEW_DIM,   /* NewDim: a dim of a result that has one more */
    TIDE_PARAM_DIMS,      /* Dim[]: distinct dims of the first tensor */
    TIDE_PARAM_POSITION,  /* Position: along some dim; negative counts from the end */
    TIDE_PARAM_CHOICE,    /* {none|mean|sum}: the number of a name, from 0 */
    TIDE_PARAM_DTYPE,     /* DType */
    TIDE_PARAM_DEVICE,    /* Device */
    TIDE_PARAM_STRING,    /* string: only for composites, as the tape does not keep one */
    TIDE_PARAM_GENERATOR, /* Generator */
} tide_param_type;

typedef struct tide_param {
    char name[24];
    tide_param_type type;
    bool optional;     /* `Type?`: None is allowed */
    bool keyword_only; /* follows `*` */
    bool written;      /* `Tensor!` */
    bool variadic;     /* `Tensor...` */
    bool has_default;
    int length;          /* the N of int[N], or 0 */
    const char *choices; /* "none|mean|sum}...", inside the signature */
    tide_value default_value;
    int64_t default_item; /* what a default list points to */
} tide_param;

/* Where a language binding puts an op. Names that start with "_" go nowhere: they are tide's. */
typedef enum tide_scope {
    TIDE_SCOPE_TENSOR,     /* tide.NAME, and a method if it takes a tensor first */
    TIDE_SCOPE_FUNCTIONAL, /* tide.nn.functional.NAME */
    TIDE_SCOPE_BOTH,       /* those two */
    TIDE_SCOPE_LINALG,     /* tide.linalg.NAME; the schema's name is "linalg.NAME" */
} tide_scope;

typedef struct tide_schema {
    const char *id;        /* unique: "max_dim" */
    char name[40];         /* shared by overloads: "max" */
    const char *signature; /* "max(Tensor input, Dim dim, bool keepdim=false) -> Tensor, Tensor" */
    const char *doc;
    const tide_param *params;
    int param_count;
    int result_count; /* tensors, at most; 0 if it returns a list or nothing */
    bool returns_list;
    tide_scope scope;
    bool is_view;       /* its results may share the first argument's memory */
    bool has_in_place;  /* users get NAME_, through tide_apply_in_place */
    bool only_in_place; /* and no NAME */
    int in_place_param; /* a `bool inplace` by which callers ask a binding for that, or -1 */
} tide_schema;

/* The number of `name` among a TIDE_PARAM_CHOICE's names, or -1. */
int tide_param_choice(const tide_param *param, const char *name);

/* The registry ---------------------------------------------------------------------------- */

typedef struct tide_op tide_op;

/* Ops are sorted by name and then scope, so overloads, which share both, are neighbours. */
size_t tide_op_count(void);
const tide_op *tide_op_at(size_t index);
/* By id; NULL if there is none. */
const tide_op *tide_op_find(const char *id);
const tide_schema *tide_op_schema(const tide_op *op);

/* What a test needs to know to exercise an op; dispatch/op.h explains the fields. */
typedef struct tide_op_test {
    const char *family; /* "pointwise", "reduction", "view", "sparse", "composite" or "opaque" */
    const char *samples;
    double low, high;
    unsigned dtypes;     /* bit d is set if the first tensor may have dtype d */
    unsigned auxiliary;  /* bit i is set if result i carries no gradient */
    bool is_constant;    /* no result carries a gradient */
    bool is_unspecified; /* the results' values are arbitrary */
    bool has_reference;  /* tide_modes.use_reference changes how it runs */
} tide_op_test;

tide_op_test tide_op_test_info(const tide_op *op);

/* Applying -------------------------------------------------------------------------------- */

/* Tensors that the op did not return are NULL. */
typedef struct tide_results {
    tide_tensor *tensors[TIDE_MAX_RESULTS];
    tide_tensors list;
} tide_results;

/* Releases everything and leaves `results` empty. */
void tide_results_release(tide_results *results);

/* Parameters past `count` take their defaults. */
tide_status tide_apply(tide_results *out, const tide_op *op, const tide_value *args, int count);

/* Writes the result into the first argument, which a failure leaves unchanged. */
tide_status tide_apply_in_place(const tide_op *op, const tide_value *args, int count);

/* Counts the times that this thread has needed elements on the host, or to size a result. If an op leaves it
 * as it was, the shapes of its results follow from those of its arguments. */
uint64_t tide_value_reads(void);

typedef struct tide_autocast tide_autocast;
typedef struct tide_compiler tide_compiler;
typedef struct tide_journal tide_journal;

/* How the calling thread applies ops. All zeros is the default. */
typedef struct tide_modes {
    bool no_grad;       /* record nothing on the tape */
    bool in_backward;   /* set by the tape while it runs a pass */
    bool use_reference; /* run an op's composite even where it has a faster kernel */
    /* Where the caller is, for anomaly detection. The tape keeps a copy with each op that it records, and
     * names it in an error if that op's gradient holds a NaN. */
    const char *origin;
    tide_compiler *compiler;                     /* queues the kernels: see tide/compile.h */
    tide_journal *journal;                       /* lets writes be undone: see tide/journal.h */
    tide_autocast *autocast[TIDE_DEVICE_GLOBAL]; /* by type of device: see tide/autocast.h */
} tide_modes;

tide_modes tide_get_modes(void);
/* Returns the modes that were in force. */
tide_modes tide_set_modes(tide_modes next);

TIDE_END_API
