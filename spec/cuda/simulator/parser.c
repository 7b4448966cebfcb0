/* From PTX text to a module: declarations, scopes and operands. The text is a compiler's, so operands are not
 * checked against their instructions. */
#include "program.h"
#include "tokens.h"

#include <ctype.h>

enum { MAX_OPERANDS = 1024, MIN_OPERANDS = 5 /* so that all can be read before the opcode is looked at */ };

typedef struct {
    const char *name;
    operand value;
    uint32_t range; /* the 9 of %r<9> */
} symbol;

/* The definition of a label, or with `use` a mention of one. */
typedef struct {
    const char *name;
    size_t position;
    operand *use;
} label;

typedef struct {
    scanner scanner;
    CUmodule module;
    CUfunction function; /* NULL between functions */
    symbol *symbols;
    label *labels;
    size_t symbol_count, label_count;
    uint32_t module_shared_bytes, local_bytes;
    operand operands[MAX_OPERANDS];
} parser;

typedef struct {
    const char *name;
    type type;
    size_t alignment, size;
} declaration;

static void *keep(parser *p, size_t size)
{
    return *APPEND(p->module->blocks, p->module->block_count) = zeroed(size);
}

static const char *take_name(parser *p)
{
    size_t size = strlen(p->scanner.token) + 1;
    const char *name = memcpy(keep(p, size), p->scanner.token, size);
    next_token(&p->scanner);
    return name;
}

static void define(parser *p, const char *name, operand value, uint32_t range)
{
    *APPEND(p->symbols, p->symbol_count) = (symbol){name, value, range};
}

static bool look_up(const parser *p, const char *name, operand *value)
{
    size_t stem = strlen(name);
    while (stem > 0 && isdigit((unsigned char)name[stem - 1]))
        stem--;
    unsigned long number = strtoul(name + stem, NULL, 10);
    for (size_t i = p->symbol_count; i-- > 0;) {
        const symbol *each = &p->symbols[i];
        if (each->range
                ? name[stem] && number < each->range && !strncmp(each->name, name, stem) && !each->name[stem]
                : !strcmp(each->name, name)) {
            *value = each->value;
            value->reg += each->range ? number : 0;
            return true;
        }
    }
    return false;
}

/* Declarations */

static declaration parse_declaration(parser *p)
{
    scanner *s = &p->scanner;
    declaration d = {0};
    while (s->token[0] == '.') {
        if (take(s, ".align"))
            d.alignment = take_number(s, 0);
        else if (!take(s, ".ptr") && !take(s, ".global")) {
            if (!decode_type(&d.type, s->token + 1))
                refuse(s, s->line, "unknown type", s->token);
            next_token(s);
        }
    }
    d.size = d.type.bits * d.type.lanes / 8;
    d.alignment = MAX(d.alignment, MAX(d.size, 1));
    d.name = take_name(p);
    while (take(s, "[")) {
        d.size *= looking_at(s, "]") ? 0 : take_number(s, 0);
        expect(s, "]");
    }
    return d;
}

static slot place(uint32_t *used, const declaration *d)
{
    slot placed = {ROUND_UP(*used, d->alignment), d->size};
    *used = placed.offset + placed.size;
    return placed;
}

static slot parse_local(parser *p)
{
    declaration d = parse_declaration(p);
    slot placed = place(&p->local_bytes, &d);
    p->function->local_bytes = MAX(p->function->local_bytes, ROUND_UP(p->local_bytes, 16));
    define(p, d.name, (operand){placed.offset, FRAME}, 0);
    return placed;
}

static slot parse_kernel_parameter(parser *p)
{
    declaration d = parse_declaration(p);
    slot placed = place(&p->function->parameter_bytes, &d);
    if (p->function->parameter_bytes > MAX_PARAMETER_BYTES)
        refuse(&p->scanner, p->scanner.line, "too many bytes of parameters for", p->function->name);
    define(p, d.name, (operand){placed.offset, ZERO}, 0);
    return placed;
}

static void parse_shared(parser *p)
{
    uint32_t *used = p->function ? &p->function->shared_bytes : &p->module_shared_bytes;
    declaration d = parse_declaration(p);
    if (p->function && !p->function->is_kernel)
        refuse(&p->scanner, p->scanner.line, "only kernels and modules may declare shared", d.name);
    uint64_t address = d.size ? STATIC_SHARED_START + place(used, &d).offset : DYNAMIC_SHARED_START;
    if (*used > DEFAULT_SHARED_BYTES)
        refuse(&p->scanner, p->scanner.line, "static shared memory exceeds 48 KB with", d.name);
    define(p, d.name, (operand){address, ZERO}, 0);
    expect(&p->scanner, ";");
}

static void parse_registers(parser *p)
{
    scanner *s = &p->scanner;
    next_token(s);
    do {
        const char *name = take_name(p);
        uint32_t range = 0;
        if (take(s, "<")) {
            range = take_number(s, 0);
            expect(s, ">");
        }
        define(p, name, (operand){0, p->function->register_count}, range);
        p->function->register_count += MAX(range, 1);
    } while (take(s, ","));
    expect(s, ";");
}

static uint64_t parse_initial_value(parser *p, type of)
{
    scanner *s = &p->scanner;
    if (looking_at_number(s))
        return take_number(s, of.bits);
    bool wrapped = take(s, "generic") && take(s, "(");
    operand value;
    if (!look_up(p, s->token, &value))
        refuse(s, s->line, "unknown name", s->token);
    next_token(s);
    if (wrapped)
        expect(s, ")");
    return value.constant + (take(s, "+") ? take_number(s, 0) : 0);
}

static void parse_global(parser *p)
{
    scanner *s = &p->scanner;
    declaration d = parse_declaration(p);
    CUdeviceptr address;
    if (d.size == 0 || allocate_on_device(&address, p->module->context, d.size) != CUDA_SUCCESS)
        refuse(s, s->line, "cannot allocate", d.name);
    *APPEND(p->module->variables, p->module->variable_count) = (variable){d.name, address, d.size};
    define(p, d.name, (operand){address, ZERO}, 0);

    char *bytes = memset(simulator_host_pointer(address, d.size), 0, d.size);
    if (take(s, "=")) {
        bool braced = take(s, "{");
        size_t width = d.type.bits / 8, offset = 0;
        do {
            uint64_t value = parse_initial_value(p, d.type);
            memcpy(bytes + offset, &value, width);
        } while ((offset += width) < d.size && take(s, ","));
        if (braced)
            expect(s, "}");
    }
    expect(s, ";");
}

/* Instructions */

/* Appends to the operands of `in`. Any unknown name is taken for a label. */
static void parse_operand(parser *p, instruction *in, operand *operands)
{
    scanner *s = &p->scanner;
    const char *closer = take(s, "{") ? "}" : take(s, "(") ? ")" : take(s, "[") ? "]" : NULL;
    if (closer) {
        for (; !take(s, closer); take(s, ","))
            parse_operand(p, in, operands);
        return;
    }
    if (in->count == MAX_OPERANDS || !s->token[0])
        refuse(s, s->line, "endless operands at", s->token);
    operand *value = &operands[in->count++];
    *value = (operand){0};
    bool negated = take(s, "!");
    special_register special;
    if (looking_at_number(s)) {
        value->constant = take_number(s, in->source_type.bits);
    } else if (look_up(p, s->token, value)) {
        next_token(s);
    } else if (in->op == OP_mov && decode_special_register(&special, s->token)) {
        in->op = OP_special;
        value->constant = special;
        next_token(s);
    } else {
        *APPEND(p->labels, p->label_count) = (label){take_name(p), p->function->length, value};
    }
    value->constant += negated + (take(s, "+") ? take_number(s, 0) : 0);
    if (take(s, "|"))
        parse_operand(p, in, operands);
}

static void parse_operands(parser *p, instruction in)
{
    scanner *s = &p->scanner;
    size_t first_label = p->label_count;
    bool has_result = in.op != OP_call || looking_at(s, "(");
    for (; !take(s, ";"); take(s, ",")) {
        bool first = in.count == 0;
        parse_operand(p, &in, p->operands);
        if (first && has_result)
            in.destinations = in.count;
    }
    in.operands = keep(p, MAX(in.count, MIN_OPERANDS) * sizeof(operand));
    memcpy(in.operands, p->operands, in.count * sizeof(operand));
    for (size_t i = first_label; i < p->label_count; i++)
        p->labels[i].use = in.operands + (p->labels[i].use - p->operands);
    specialise(&in, p->function->is_kernel);
    *APPEND(p->function->code, p->function->length) = in;
}

static instruction unguarded(const parser *p, opcode op)
{
    return (instruction){.op = op, .guard = {1, ZERO}, .line = p->scanner.line};
}

static void parse_instruction(parser *p)
{
    scanner *s = &p->scanner;
    instruction in = unguarded(p, OP_nop);
    if (take(s, "@")) {
        bool negated = take(s, "!");
        if (!look_up(p, s->token, &in.guard))
            refuse(s, s->line, "unknown predicate", s->token);
        in.guard.constant = negated;
        next_token(s);
    }
    if (!decode_mnemonic(&in, s->token))
        refuse(s, s->line, "unknown instruction", s->token);
    next_token(s);
    parse_operands(p, in);
}

/* Settles the mentions of a scope's labels, and leaves the other mentions to the scope around it. */
static void resolve_labels(parser *p, size_t first)
{
    for (size_t i = first; i < p->label_count; i++)
        for (size_t j = first; j < p->label_count && !p->labels[i].use; j++)
            if (p->labels[j].use && p->labels[j].name && !strcmp(p->labels[i].name, p->labels[j].name)) {
                p->labels[j].use->constant = p->labels[i].position;
                p->labels[j].name = NULL;
            }
    size_t kept = first;
    for (size_t i = first; i < p->label_count; i++)
        if (p->labels[i].use && p->labels[i].name)
            p->labels[kept++] = p->labels[i];
    p->label_count = kept;
}

static void parse_scope(parser *p)
{
    scanner *s = &p->scanner;
    size_t first_symbol = p->symbol_count, first_label = p->label_count;
    uint32_t local_bytes = p->local_bytes;
    while (!take(s, "}")) {
        if (take(s, "{")) {
            parse_scope(p);
        } else if (take(s, ".reg")) {
            parse_registers(p);
        } else if (take(s, ".shared")) {
            parse_shared(p);
        } else if (take(s, ".local") || take(s, ".param")) {
            parse_local(p);
            expect(s, ";");
        } else if (take(s, ".branchtargets")) {
            parse_operands(p, unguarded(p, OP_nop));
        } else if (looking_at(s, ".loc") || looking_at(s, ".pragma")) {
            skip_line(s);
        } else if (s->rest[strspn(s->rest, " \t")] == ':') {
            *APPEND(p->labels, p->label_count) = (label){take_name(p), p->function->length, NULL};
            expect(s, ":");
        } else if (!take(s, ";")) {
            parse_instruction(p);
        }
    }
    resolve_labels(p, first_label);
    p->symbol_count = first_symbol;
    p->local_bytes = local_bytes;
}

/* Functions */

static void parse_launch_bounds(parser *p)
{
    scanner *s = &p->scanner;
    while (s->token[0] == '.') {
        const char *directive = take_name(p);
        uint32_t sizes[3] = {1, 1, 1};
        for (int i = 0; i < 3 && looking_at_number(s); i++, take(s, ","))
            sizes[i] = take_number(s, 0);
        if (!strcmp(directive, ".maxntid"))
            p->function->max_threads = MIN(sizes[0] * sizes[1] * sizes[2], MAX_THREADS);
        else if (!strcmp(directive, ".reqntid"))
            memcpy(p->function->required_block, sizes, sizeof sizes);
    }
}

/* A definition fills in the function that a prototype has named. */
static void parse_function(parser *p, bool is_kernel)
{
    scanner *s = &p->scanner;
    size_t first_symbol = p->symbol_count;
    CUfunction f = p->function = keep(p, sizeof *f);
    *APPEND(p->module->functions, p->module->function_count) = f;
    *f = (struct CUfunc_st){.module = p->module,
                            .is_kernel = is_kernel,
                            .register_count = FIRST_REGISTER,
                            .shared_bytes = p->module_shared_bytes,
                            .max_threads = MAX_THREADS};
    p->local_bytes = 0;
    if (take(s, "(")) {
        expect(s, ".param");
        f->result = parse_local(p);
        expect(s, ")");
    }
    operand prototype;
    bool declared = look_up(p, s->token, &prototype);
    f->name = take_name(p);
    if (declared) {
        CUfunction named = as_pointer(prototype.constant);
        free(named->parameters);
        free(named->code);
        *named = *f;
        f = p->function = named;
        p->module->function_count--;
    }
    for (bool listed = take(s, "("); listed && !take(s, ")"); take(s, ",")) {
        expect(s, ".param");
        slot parameter = is_kernel ? parse_kernel_parameter(p) : parse_local(p);
        *APPEND(f->parameters, f->parameter_count) = parameter;
    }
    parse_launch_bounds(p);
    if (!take(s, ";")) {
        expect(s, "{");
        parse_scope(p);
        instruction last = unguarded(p, OP_ret);
        last.operands = keep(p, MIN_OPERANDS * sizeof(operand));
        *APPEND(f->code, f->length) = last;
    }
    if (p->label_count > 0)
        refuse(s, f->code[p->labels[0].position].line, "unknown name", p->labels[0].name);
    f->max_dynamic_shared_bytes = DEFAULT_SHARED_BYTES - f->shared_bytes;
    p->symbol_count = first_symbol;
    if (!declared)
        define(p, f->name, (operand){(uintptr_t)f, ZERO}, 0);
    p->function = NULL;
}

static void parse_top_level(parser *p)
{
    scanner *s = &p->scanner;
    define(p, "_", (operand){0, SINK}, 0);
    define(p, "WARP_SZ", (operand){WARP_SIZE, ZERO}, 0);
    for (next_token(s); s->token[0];) {
        if (take(s, ".entry")) {
            parse_function(p, true);
        } else if (take(s, ".func")) {
            parse_function(p, false);
        } else if (take(s, ".global") || take(s, ".const")) {
            parse_global(p);
        } else if (take(s, ".shared")) {
            parse_shared(p);
        } else if (take(s, ".section")) {
            while (s->token[0] && !take(s, "}"))
                next_token(s);
        } else if (looking_at(s, ".version") || looking_at(s, ".target") || looking_at(s, ".address_size") ||
                   looking_at(s, ".file")) {
            skip_line(s);
        } else if (!take(s, ".visible") && !take(s, ".extern") && !take(s, ".weak")) {
            refuse(s, s->line, "unknown directive", s->token);
        }
    }
    for (size_t i = 0; i < p->module->function_count; i++)
        if (!p->module->functions[i]->code)
            refuse(s, s->line, "no definition of", p->module->functions[i]->name);
}

static bool try_parsing(parser *p)
{
    if (setjmp(p->scanner.failed))
        return false;
    parse_top_level(p);
    return true;
}

bool parse_module(CUmodule module, const char *text)
{
    parser p = {.scanner = {.rest = text, .line = 1}, .module = module};
    bool parsed = try_parsing(&p);
    free(p.symbols);
    free(p.labels);
    return parsed;
}
