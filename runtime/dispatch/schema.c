#include "dispatch/schema.h"

#include <assert.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* Longer spellings come before those that they start with. */
static const struct {
    const char *spelling;
    tide_param_type type;
} types[] = {
    {"Tensor...", TIDE_PARAM_TENSORS},
    {"string", TIDE_PARAM_STRING},
    {"Tensor![]", TIDE_PARAM_TENSORS},
    {"Tensor[]", TIDE_PARAM_TENSORS},
    {"Tensor!", TIDE_PARAM_TENSOR},
    {"Tensor", TIDE_PARAM_TENSOR},
    {"Mask", TIDE_PARAM_MASK},
    {"Operand", TIDE_PARAM_OPERAND},
    {"Scalar", TIDE_PARAM_SCALAR},
    {"bool", TIDE_PARAM_BOOL},
    {"int[", TIDE_PARAM_INTS},
    {"int", TIDE_PARAM_INT},
    {"float[]", TIDE_PARAM_FLOATS},
    {"float", TIDE_PARAM_FLOAT},
    {"Size", TIDE_PARAM_SIZE},
    {"Dim[]", TIDE_PARAM_DIMS},
    {"Dim", TIDE_PARAM_DIM},
    {"NewDim", TIDE_PARAM_NEW_DIM},
    {"Position", TIDE_PARAM_POSITION},
    {"{", TIDE_PARAM_CHOICE},
    {"DType", TIDE_PARAM_DTYPE},
    {"Device", TIDE_PARAM_DEVICE},
    {"Generator", TIDE_PARAM_GENERATOR},
};

static bool accept(const char **text, const char *token)
{
    size_t length = strlen(token);
    bool found = strncmp(*text, token, length) == 0;
    *text += found ? length : 0;
    return found;
}

static void expect(const char **text, const char *token)
{
    bool found = accept(text, token);
    assert(found && "malformed op signature");
    (void)found;
}

static void read_word(char *word, size_t capacity, const char **text)
{
    size_t length = strcspn(*text, "(),=");
    assert(length > 0 && length < capacity);
    (void)capacity;
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length;
}

int tide_param_choice(const tide_param *param, const char *name)
{
    const char *choice = param->choices;
    for (int number = 0;; number++) {
        size_t length = strcspn(choice, "|}");
        if (strlen(name) == length && memcmp(choice, name, length) == 0)
            return number;
        if (choice[length] == '}')
            return -1;
        choice += length + 1;
    }
}

static void read_type(tide_param *param, const char **text)
{
    size_t i = 0;
    while (!accept(text, types[i].spelling)) {
        i++;
        assert(i < TIDE_COUNT_OF(types) && "unknown type in an op signature");
    }
    param->type = types[i].type;
    param->written = strchr(types[i].spelling, '!') != NULL;
    param->variadic = strchr(types[i].spelling, '.') != NULL;
    if (param->type == TIDE_PARAM_INTS) {
        param->length = (int)strtol(*text, NULL, 10);
        *text = strchr(*text, ']') + 1;
    } else if (param->type == TIDE_PARAM_CHOICE) {
        param->choices = *text;
        *text = strchr(*text, '}') + 1;
    }
    param->optional = accept(text, "?");
}

static tide_value number_default(tide_param *param, const char *word)
{
    if (param->type == TIDE_PARAM_FLOAT || strpbrk(word, ".e")) {
        /* Whatever the host's locale. glibc hands out "C" without allocating. */
        locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
        double real = strtod_l(word, NULL, plain);
        freelocale(plain);
        return (tide_value){TIDE_VALUE_FLOAT, .real = real};
    }
    int64_t integer = strtoll(word, NULL, 10);
    /* Signatures are shown to users, so their dims count from 1. */
    bool is_place = param->type == TIDE_PARAM_DIM || param->type == TIDE_PARAM_NEW_DIM ||
                    param->type == TIDE_PARAM_DIMS || param->type == TIDE_PARAM_POSITION;
    param->default_item = integer - (is_place && integer > 0);
    if (param->type == TIDE_PARAM_INTS || param->type == TIDE_PARAM_DIMS)
        return (tide_value){TIDE_VALUE_INTS, .ints = {&param->default_item, 1}};
    return (tide_value){TIDE_VALUE_INT, .integer = param->default_item};
}

static tide_value read_default(tide_param *param, const char **text)
{
    char word[32];
    read_word(word, sizeof word, text);
    if (strcmp(word, "nil") == 0)
        return (tide_value){0};
    if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0)
        return (tide_value){TIDE_VALUE_BOOL, .integer = word[0] == 't'};
    if (param->type == TIDE_PARAM_CHOICE)
        return (tide_value){TIDE_VALUE_INT, .integer = tide_param_choice(param, word)};
    return number_default(param, word);
}

static void read_params(tide_op *op, tide_param *params, const char **text)
{
    tide_schema *schema = &op->schema;
    bool keyword_only = false;
    while (!accept(text, ")")) {
        if (schema->param_count > 0)
            expect(text, ", ");
        keyword_only |= accept(text, "*, ");
        assert(schema->param_count < TIDE_MAX_ARGS);
        int index = schema->param_count++;
        tide_param *param = &params[index];
        param->keyword_only = keyword_only;
        read_type(param, text);
        expect(text, " ");
        read_word(param->name, sizeof param->name, text);
        param->has_default = accept(text, "=");
        if (param->has_default)
            param->default_value = read_default(param, text);

        op->writes_args |= param->written;
        if (strcmp(param->name, "inplace") == 0)
            schema->in_place_param = index;
        if (strcmp(param->name, "requires_grad") == 0)
            op->requires_grad_param = index;
    }
}

void tide_schema_parse(tide_op *op, tide_param *params)
{
    tide_schema *schema = &op->schema;
    *schema = (tide_schema){
        .id = op->id,
        .signature = op->signature,
        .doc = op->doc,
        .params = params,
        .scope = op->scope,
        .is_view = op->traits & TIDE_VIEW,
        .has_in_place = op->traits & TIDE_IN_PLACE,
        .in_place_param = -1,
    };
    op->requires_grad_param = -1;

    const char *text = op->signature;
    char *name = stpcpy(schema->name, op->scope == TIDE_SCOPE_LINALG ? "linalg." : "");
    read_word(name, sizeof schema->name - (size_t)(name - schema->name), &text);
    if (text[-1] == '_') {
        schema->name[strlen(schema->name) - 1] = '\0';
        schema->has_in_place = schema->only_in_place = true;
    }
    expect(&text, "(");
    read_params(op, params, &text);
    if (accept(&text, " -> Tensor[]")) {
        schema->returns_list = true;
    } else if (accept(&text, " -> ")) {
        do {
            expect(&text, "Tensor");
            accept(&text, "?");
            schema->result_count++;
        } while (accept(&text, ", "));
    }
    assert(*text == '\0' && schema->result_count <= TIDE_MAX_RESULTS);
}
