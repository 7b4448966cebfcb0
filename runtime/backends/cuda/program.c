#include "backends/cuda/program.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/program_text.h"

/* Fewer elements than this are not worth compiling a second kernel for. */
enum { ACCESS_BYTES = 16, WIDEST = 8, WORTH_WIDENING = 1024 };

/* Instructions --------------------------------------------------------------------------------- */

void tide_cuda_program_begin(tide_cuda_program *program, const tide_tensor *model)
{
    memset(&program->form, 0, offsetof(tide_cuda_form, instructions));
    program->length = program->word_count = 0;
    program->is_too_long = false;
    tide_walk_begin(&program->walk, &model->shape);
    tide_cuda_walk_add(&program->walk, model);
}

static tide_cuda_value append(tide_cuda_program *program, tide_cuda_instruction instruction)
{
    program->is_too_long |= program->length == TIDE_CUDA_MAX_INSTRUCTIONS;
    if (program->is_too_long)
        return 0;
    program->form.instructions[program->length] = instruction;
    return (tide_cuda_value)program->length++;
}

static uint8_t add_word(tide_cuda_program *program, tide_cuda_word word)
{
    program->is_too_long |= program->word_count == TIDE_CUDA_PROGRAM_WORDS;
    if (program->is_too_long)
        return 0;
    program->words.items[program->word_count] = word;
    return (uint8_t)program->word_count++;
}

/* Tensors that lie alike share their arithmetic of offsets. */
static uint8_t layout_of(tide_cuda_program *program, const tide_tensor *tensor)
{
    tide_walk *walk = &program->walk;
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, tensor, walk->rank);
    for (int layout = 0; layout < walk->array_count; layout++) {
        bool is_same = true;
        for (int dim = 0; dim < walk->rank; dim++)
            is_same &= walk->sizes[dim] == 1 || walk->steps[dim][layout] == strides[walk->rank - 1 - dim];
        if (is_same)
            return (uint8_t)layout;
    }
    program->is_too_long |= walk->array_count == TIDE_WALK_ARRAYS;
    if (program->is_too_long)
        return 0;
    tide_walk_add(walk, NULL, strides, 1);
    return (uint8_t)(walk->array_count - 1);
}

static tide_cuda_instruction access_to(tide_cuda_program *program, const tide_tensor *tensor)
{
    uint8_t word = add_word(program, (tide_cuda_word){.pointer = tide_tensor_data(tensor)});
    return (tide_cuda_instruction){
        .kind = TIDE_CUDA_LOAD, .dtype = tensor->dtype, .word = word, .layout = layout_of(program, tensor)};
}

tide_cuda_value tide_cuda_load_tensor(tide_cuda_program *program, const tide_tensor *tensor)
{
    return append(program, access_to(program, tensor));
}

tide_cuda_value tide_cuda_number(tide_cuda_program *program, tide_value number, tide_dtype dtype)
{
    tide_cuda_word word = {.integer = number.integer};
    if (dtype == TIDE_FLOAT64)
        word.real = tide_scalar_real(number);
    else if (tide_dtype_is_floating(dtype))
        word.single = number.kind == TIDE_VALUE_FLOAT ? (float)number.real : (float)number.integer;
    return append(program, (tide_cuda_instruction){
                               .kind = TIDE_CUDA_NUMBER, .dtype = dtype, .word = add_word(program, word)});
}

tide_cuda_value tide_cuda_apply(tide_cuda_program *program, const tide_pointwise *formula, tide_dtype math,
                                tide_dtype dtype, const tide_cuda_value *inputs)
{
    tide_cuda_instruction step = {formula, TIDE_CUDA_APPLY, dtype, .math = math};
    memcpy(step.inputs, inputs, (size_t)formula->arity * sizeof *inputs);
    return append(program, step);
}

TIDE_CUDA_FORMULA(identity, (x), x);

tide_cuda_value tide_cuda_convert(tide_cuda_program *program, tide_cuda_value value, tide_dtype dtype)
{
    if (program->form.instructions[value].dtype == dtype)
        return value;
    return tide_cuda_apply(program, &identity, dtype, dtype, &value);
}

void tide_cuda_store(tide_cuda_program *program, const tide_tensor *tensor, tide_cuda_value value)
{
    tide_cuda_instruction store = access_to(program, tensor);
    store.kind = TIDE_CUDA_STORE;
    store.inputs[0] = tide_cuda_convert(program, value, tensor->dtype);
    append(program, store);
}

/* Fitting a kernel to the tensors -------------------------------------------------------------- */

static bool touches_memory(const tide_cuda_instruction *instruction)
{
    return instruction->kind == TIDE_CUDA_LOAD || instruction->kind == TIDE_CUDA_STORE;
}

static bool is_multiple(int64_t number, int64_t power_of_two)
{
    return (number & (power_of_two - 1)) == 0;
}

static bool has_steps_of(const tide_walk *walk, int first_dim, int layout, int width)
{
    bool has = true;
    for (int dim = first_dim; walk && dim < walk->rank; dim++)
        has &= is_multiple(walk->steps[dim][layout], width);
    return has;
}

/* As many elements as make the widest access 16 bytes, if every row of every array is aligned to them. */
static int choose_width(const tide_cuda_program *program, const tide_walk *rows, const tide_walk *others)
{
    const tide_cuda_instruction *instructions = program->form.instructions;
    int64_t largest_item = ACCESS_BYTES / WIDEST;
    for (int i = 0; i < program->length; i++)
        if (touches_memory(&instructions[i]) && rows->steps[0][instructions[i].layout] != 0)
            largest_item = tide_max(largest_item, (int64_t)tide_dtype_size(instructions[i].dtype));
    int width = ACCESS_BYTES / (int)largest_item;

    bool is_one_row = rows->rank == 1 && !others;
    bool fits = is_one_row || (is_multiple(rows->sizes[0], width) &&
                               rows->numel * (others ? others->numel : 1) >= WORTH_WIDENING);
    for (int i = 0; i < program->length; i++) {
        int layout = instructions[i].layout;
        if (!touches_memory(&instructions[i]) ||
            (rows->steps[0][layout] == 0 && instructions[i].kind == TIDE_CUDA_LOAD))
            continue;
        intptr_t address = (intptr_t)program->words.items[instructions[i].word].pointer;
        fits &= rows->steps[0][layout] == 1 &&
                is_multiple(address, width * (int64_t)tide_dtype_size(instructions[i].dtype)) &&
                has_steps_of(rows, 1, layout, width) && has_steps_of(others, 0, layout, width);
    }
    return fits ? width : 1;
}

/* The largest number that a kernel's arithmetic on the walk can meet, give or take the size of its grid. */
static int64_t reach_of(const tide_walk *walk)
{
    int64_t farthest = walk ? walk->numel : 0;
    for (int array = 0; walk && array < walk->array_count; array++) {
        int64_t span = 0;
        for (int dim = 0; dim < walk->rank; dim++)
            span += walk->sizes[dim] * llabs(walk->steps[dim][array]);
        farthest = tide_max(farthest, span);
    }
    return farthest;
}

void tide_cuda_program_fit(tide_cuda_program *program, const tide_walk *rows, const tide_walk *others)
{
    tide_cuda_form *form = &program->form;
    int rank = (int)tide_max(rows->rank, others ? others->rank : 0);
    form->rank = (uint8_t)(rank == 1 ? 1 : rank <= 4 ? 4 : TIDE_MAX_DIMS);
    form->layout_count = (uint8_t)program->walk.array_count;
    form->width = (uint8_t)choose_width(program, rows, others);
    form->has_wide_indices = reach_of(rows) + reach_of(others) > INT32_MAX - (1 << 26);
    for (int layout = 0; form->width > 1 && layout < form->layout_count; layout++)
        form->repeating_layouts |= (uint8_t)((rows->steps[0][layout] == 0) << layout);
}

tide_status tide_cuda_program_launch(const tide_cuda_program *program, tide_cuda_grid grid,
                                     const void **parameters)
{
    if (program->is_too_long)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "too many operands for one kernel");
    size_t size =
        offsetof(tide_cuda_form, instructions) + (size_t)program->length * sizeof(tide_cuda_instruction);
    return tide_cuda_launch_by(&tide_cuda_program_recipe, &program->form, size, grid, parameters);
}

tide_status tide_cuda_map(tide_cuda_program *program)
{
    tide_cuda_walk walk;
    tide_walk_optimise(&program->walk);
    tide_cuda_program_fit(program, &program->walk, NULL);
    tide_cuda_walk_from(&walk, &program->walk);
    tide_cuda_grid grid = tide_cuda_spread(tide_ceil_div(walk.numel, program->form.width));
    return tide_cuda_program_launch(program, grid, (const void *[]){&program->words, &walk});
}
