#include "backends/cuda/program_text.h"

#include <string.h>

#include "backends/cuda/program.h"

static void write_step(FILE *out, int number, const tide_cuda_instruction *step)
{
    const tide_pointwise *formula = step->formula;
    fprintf(out,
            "struct step%d {\n"
            "    typedef %s T;\n"
            "    static T of(const T (&operands)[%d]) { const auto &[%.*s] = operands; return (T)(%s); }\n"
            "};\n",
            number, tide_cuda_type_name(step->math), formula->arity, (int)strlen(formula->operands) - 2,
            formula->operands + 1, formula->expression);
}

static void write_value(FILE *out, const tide_cuda_form *form, int number)
{
    const tide_cuda_instruction *i = &form->instructions[number];
    const char *type = tide_cuda_type_name(i->dtype);
    fprintf(out, "        auto v%d = ", number);
    if (i->kind == TIDE_CUDA_NUMBER) {
        fprintf(out, "here.template number<%s>(%d", type, i->word);
    } else if (i->kind == TIDE_CUDA_LOAD) {
        fprintf(out, "here.template %s<%s>(%d, %d",
                form->repeating_layouts >> i->layout & 1 ? "load_repeated" : "load", type, i->word,
                i->layout);
    } else {
        fprintf(out, "apply<%s, step%d>(", type, number);
        for (int k = 0; k < i->formula->arity; k++)
            fprintf(out, "%sv%d", k ? ", " : "", i->inputs[k]);
    }
    fputs(");\n", out);
}

static void write_program(FILE *out, const tide_cuda_form *form, int length)
{
    const tide_cuda_instruction *instructions = form->instructions;
    for (int i = 0; i < length; i++)
        if (instructions[i].kind == TIDE_CUDA_APPLY)
            write_step(out, i, &instructions[i]);
    fprintf(out,
            "struct program {\n"
            "    static constexpr int layouts = %d;\n"
            "    template <class Place> static auto run(const Place &here) {\n",
            form->layout_count);
    for (int i = 0; i < length; i++)
        if (instructions[i].kind != TIDE_CUDA_STORE)
            write_value(out, form, i);
    for (int i = 0; i < length; i++)
        if (instructions[i].kind == TIDE_CUDA_STORE)
            fprintf(out, "        here.store(%d, %d, v%d);\n", instructions[i].word, instructions[i].layout,
                    instructions[i].inputs[0]);
    if (form->reduction)
        fprintf(out, "        return v%d;\n", form->reduced_value);
    fputs("    }\n};\n", out);
}

static void write_reduction(FILE *out, const tide_cuda_form *form)
{
    fprintf(out,
            "struct reduction {\n"
            "    typedef %s T;\n"
            "    static T term(T x) { return %s; }\n"
            "    static T join(T total, T x) { return %s; }\n"
            "};\n",
            tide_dtype_is_floating(form->reduced_dtype) ? "double" : "int64_t",
            form->takes_totals ? "x" : form->reduction->term, form->reduction->expression);
}

static void write_kernel(FILE *source, FILE *name, const void *key, size_t size)
{
    const tide_cuda_form *form = key;
    const char *index = form->has_wide_indices ? "int64_t" : "int32_t";
    fputs("#include \"backends/cuda/kernels/program.cuh\"\n", source);
    write_program(source, form,
                  (int)((size - offsetof(tide_cuda_form, instructions)) / sizeof *form->instructions));
    if (!form->reduction) {
        fprintf(name, "map<program, %s, %d, %d>", index, form->rank, form->width);
        return;
    }
    write_reduction(source, form);
    fprintf(name, "reduce<program, reduction, %s, %s, %d, %d, %s>", tide_cuda_type_name(form->reduced_dtype),
            index, form->rank, form->width, form->folds ? "true" : "false");
}

/* With every operation rounded, a chain gives the same bits as its steps would one by one. */
const tide_cuda_recipe tide_cuda_program_recipe = {write_kernel, .fuses = false};
