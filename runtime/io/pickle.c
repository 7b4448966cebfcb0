/* The stack machine, with the instructions that Python 3 writes for protocols 2 to 5. */
#include "io/pickle.h"

#include <stdlib.h>
#include <string.h>

struct tide_pickle {
    const char *at, *end;
    size_t length;
    const tide_dialect *dialect;
    tide_objects all;   /* owns them */
    tide_objects stack; /* NULL is a mark */
    tide_objects memo;  /* NULL where nothing was put */
};

/* Objects --------------------------------------------------------------------------------------- */

static tide_status append(tide_objects *list, tide_object *item)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? 2 * list->capacity : 2;
        tide_object **grown = tide_realloc(list->items, capacity, sizeof(tide_object *));
        if (!grown)
            return TIDE_OUT_OF_MEMORY;
        list->items = grown;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
    return TIDE_OK;
}

static void empty_object(tide_object *object)
{
    if (object->kind == TIDE_OBJECT_LIST || object->kind == TIDE_OBJECT_DICT)
        free(object->list.items);
    else if (object->kind == TIDE_OBJECT_TENSOR)
        tide_tensor_release(object->tensor);
}

tide_status tide_pickle_add(tide_object **out, tide_pickle *pickle, tide_object value)
{
    tide_object *object = tide_malloc(1, sizeof *object);
    tide_status status = TIDE_OUT_OF_MEMORY;
    if (pickle->all.count == TIDE_MAX_VALUES)
        status = TIDE_FAIL(TIDE_BAD_FILE, "it has more than %d values, which is the limit", TIDE_MAX_VALUES);
    else if (object)
        status = append(&pickle->all, object);
    if (status != TIDE_OK) {
        empty_object(&value);
        free(object);
        return status;
    }
    *object = value;
    *out = object;
    return TIDE_OK;
}

bool tide_object_is(const tide_object *object, const char *text)
{
    return object->kind == TIDE_OBJECT_STRING && object->length == strlen(text) &&
           memcmp(object->bytes, text, object->length) == 0;
}

/* The stack ------------------------------------------------------------------------------------- */

static tide_status push(tide_pickle *p, tide_object value)
{
    tide_object *object;
    TIDE_TRY(tide_pickle_add(&object, p, value));
    return append(&p->stack, object);
}

static tide_status peek(tide_object **out, const tide_pickle *p)
{
    *out = p->stack.items && p->stack.count ? p->stack.items[p->stack.count - 1] : NULL;
    TIDE_EXPECT(*out, "an instruction lacks an operand");
    return TIDE_OK;
}

static tide_status pop(tide_object **out, tide_pickle *p)
{
    TIDE_TRY(peek(out, p));
    p->stack.count--;
    return TIDE_OK;
}

enum { TO_MARK = -1 };

/* Pops `count` objects, or those above the last mark and the mark. They are valid until the next push. */
static tide_status pop_several(tide_objects *out, tide_pickle *p, int count)
{
    size_t first = p->stack.count;
    while (first > 0 && p->stack.items[first - 1] && p->stack.count - first != (size_t)count)
        first--;
    size_t found = p->stack.count - first;
    TIDE_EXPECT(count == TO_MARK ? first > 0 : found == (size_t)count, "an instruction lacks an operand");
    *out = (tide_objects){found ? &p->stack.items[first] : NULL, found, found};
    p->stack.count = first - (count == TO_MARK);
    return TIDE_OK;
}

static tide_status append_all(tide_object *container, tide_objects items)
{
    for (size_t i = 0; i < items.count; i++)
        TIDE_TRY(append(&container->list, items.items[i]));
    return TIDE_OK;
}

static tide_status make_list(tide_pickle *p, int count)
{
    tide_objects items;
    tide_object *list;
    TIDE_TRY(pop_several(&items, p, count));
    TIDE_TRY(tide_pickle_add(&list, p, (tide_object){.kind = TIDE_OBJECT_LIST}));
    TIDE_TRY(append_all(list, items));
    return append(&p->stack, list);
}

static tide_status extend(tide_pickle *p, tide_object_kind kind, int count)
{
    tide_objects items;
    tide_object *container;
    TIDE_TRY(pop_several(&items, p, count));
    TIDE_TRY(peek(&container, p));
    TIDE_EXPECT(container->kind == kind, "items are added to the wrong kind of value");
    TIDE_EXPECT(kind == TIDE_OBJECT_LIST || items.count % 2 == 0, "a key has no value");
    return append_all(container, items);
}

/* Operands that follow the instruction ---------------------------------------------------------- */

static tide_status take(const char **out, tide_pickle *p, uint64_t count)
{
    TIDE_EXPECT(count <= (uint64_t)(p->end - p->at), "it is cut off");
    *out = p->at;
    p->at += count;
    return TIDE_OK;
}

static tide_status take_unsigned(uint64_t *out, tide_pickle *p, size_t width)
{
    const char *bytes;
    TIDE_TRY(take(&bytes, p, width));
    *out = 0;
    memcpy(out, bytes, width);
    return TIDE_OK;
}

static tide_status push_integer(tide_pickle *p, size_t width, bool is_signed)
{
    uint64_t bits;
    TIDE_TRY(take_unsigned(&bits, p, width));
    uint64_t sign = is_signed && width ? UINT64_C(1) << (8 * width - 1) : 0;
    return push(p, (tide_object){TIDE_OBJECT_INT, .integer = (int64_t)((bits ^ sign) - sign)});
}

static tide_status push_long(tide_pickle *p)
{
    uint64_t width;
    TIDE_TRY(take_unsigned(&width, p, 1));
    if (width > sizeof(int64_t))
        return TIDE_FAIL(TIDE_UNSUPPORTED, "an integer of %" PRIu64 " bytes does not fit in int64", width);
    return push_integer(p, width, true);
}

static tide_status push_float(tide_pickle *p)
{
    uint64_t bits;
    TIDE_TRY(take_unsigned(&bits, p, sizeof bits));
    bits = __builtin_bswap64(bits);
    tide_object real = {.kind = TIDE_OBJECT_FLOAT};
    memcpy(&real.real, &bits, sizeof bits);
    return push(p, real);
}

static tide_status push_string(tide_pickle *p, size_t width)
{
    uint64_t length;
    const char *bytes;
    TIDE_TRY(take_unsigned(&length, p, width));
    TIDE_TRY(take(&bytes, p, length));
    return push(p, (tide_object){TIDE_OBJECT_STRING, .bytes = bytes, .length = length});
}

static tide_status push_line(tide_pickle *p)
{
    const char *start = p->at, *end = memchr(start, '\n', (size_t)(p->end - start));
    TIDE_EXPECT(end, "it is cut off");
    p->at = end + 1;
    return push(p, (tide_object){TIDE_OBJECT_STRING, .bytes = start, .length = (size_t)(end - start)});
}

/* The memo -------------------------------------------------------------------------------------- */

static tide_status remember(tide_pickle *p, uint64_t index)
{
    /* Python numbers them in turn, so this bounds the memo by the pickle's size. */
    TIDE_EXPECT(index < p->length, "the memo's index %" PRIu64 " is out of all proportion", index);
    while (p->memo.count <= index)
        TIDE_TRY(append(&p->memo, NULL));
    return peek(&p->memo.items[index], p);
}

static tide_status put(tide_pickle *p, size_t width)
{
    uint64_t index;
    TIDE_TRY(take_unsigned(&index, p, width));
    return remember(p, index);
}

static tide_status get(tide_pickle *p, size_t width)
{
    uint64_t index;
    TIDE_TRY(take_unsigned(&index, p, width));
    TIDE_EXPECT(index < p->memo.count && p->memo.items[index], "the memo has nothing at %" PRIu64, index);
    return append(&p->stack, p->memo.items[index]);
}

/* What the dialect decides ---------------------------------------------------------------------- */

static tide_status find_global(tide_pickle *p)
{
    enum { LONGEST_PART = 120 }; /* no name that is cut is a known one */
    tide_object *name, *module, global;
    TIDE_TRY(pop(&name, p));
    TIDE_TRY(pop(&module, p));
    TIDE_EXPECT(module->kind == TIDE_OBJECT_STRING && name->kind == TIDE_OBJECT_STRING,
                "a class's name is not a string");
    tide_text dotted;
    snprintf(dotted.text, sizeof dotted.text, "%.*s.%.*s",
             (int)tide_min((int64_t)module->length, LONGEST_PART), module->bytes,
             (int)tide_min((int64_t)name->length, LONGEST_PART), name->bytes);
    TIDE_TRY(p->dialect->find(&global, dotted.text));
    return push(p, global);
}

static tide_status call(tide_pickle *p)
{
    tide_object *args, *global, *result;
    TIDE_TRY(pop(&args, p));
    TIDE_TRY(pop(&global, p));
    TIDE_EXPECT(args->kind == TIDE_OBJECT_LIST, "a call's arguments are not a tuple");
    TIDE_TRY(p->dialect->call(&result, p, global, &args->list));
    return append(&p->stack, result);
}

static tide_status fetch(tide_pickle *p)
{
    tide_object *id, *result;
    TIDE_TRY(pop(&id, p));
    TIDE_TRY(p->dialect->fetch(&result, p, id, p->dialect->context));
    return append(&p->stack, result);
}

static tide_status build(tide_pickle *p)
{
    tide_object *state, *owner;
    TIDE_TRY(pop(&state, p));
    TIDE_TRY(peek(&owner, p));
    return p->dialect->build(owner, state);
}

/* Running --------------------------------------------------------------------------------------- */

/* As Python's pickletools names them. */
/* clang-format off */
enum {
    MARK = '(', EMPTY_TUPLE = ')', STOP = '.', BINBYTES = 'B', SHORT_BINBYTES = 'C', BINFLOAT = 'G',
    BININT = 'J', BININT1 = 'K', BININT2 = 'M', NONE = 'N', BINPERSID = 'Q', REDUCE = 'R', BINUNICODE = 'X',
    EMPTY_LIST = ']', APPEND = 'a', BUILD = 'b', GLOBAL = 'c', APPENDS = 'e', BINGET = 'h', LONG_BINGET = 'j',
    BINPUT = 'q', LONG_BINPUT = 'r', SETITEM = 's', TUPLE = 't', SETITEMS = 'u', EMPTY_DICT = '}',
    PROTO = 0x80, TUPLE1 = 0x85, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f, ADDITEMS, FROZENSET, STACK_GLOBAL = 0x93, MEMOIZE, FRAME, BYTEARRAY8,
};

static tide_status step(tide_pickle *p, int instruction)
{
    const char *skipped;
    switch (instruction) {
    case PROTO:            return take(&skipped, p, 1);
    case FRAME:            return take(&skipped, p, 8);
    case MARK:             return append(&p->stack, NULL);

    case NONE:             return push(p, (tide_object){.kind = TIDE_OBJECT_NONE});
    case NEWFALSE:
    case NEWTRUE:          return push(p, (tide_object){TIDE_OBJECT_BOOL, .integer = instruction == NEWTRUE});
    case BININT1:          return push_integer(p, 1, false);
    case BININT2:          return push_integer(p, 2, false);
    case BININT:           return push_integer(p, 4, true);
    case LONG1:            return push_long(p);
    case BINFLOAT:         return push_float(p);
    case SHORT_BINBYTES:
    case SHORT_BINUNICODE: return push_string(p, 1);
    case BINBYTES:
    case BINUNICODE:       return push_string(p, 4);
    case BYTEARRAY8:       return push_string(p, 8);

    case EMPTY_LIST:
    case EMPTY_SET:
    case EMPTY_TUPLE:      return make_list(p, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:           return make_list(p, instruction - TUPLE1 + 1);
    case FROZENSET:
    case TUPLE:            return make_list(p, TO_MARK);
    case APPEND:           return extend(p, TIDE_OBJECT_LIST, 1);
    case ADDITEMS:
    case APPENDS:          return extend(p, TIDE_OBJECT_LIST, TO_MARK);
    case EMPTY_DICT:       return push(p, (tide_object){.kind = TIDE_OBJECT_DICT});
    case SETITEM:          return extend(p, TIDE_OBJECT_DICT, 2);
    case SETITEMS:         return extend(p, TIDE_OBJECT_DICT, TO_MARK);

    case BINPUT:           return put(p, 1);
    case LONG_BINPUT:      return put(p, 4);
    case MEMOIZE:          return remember(p, p->memo.count);
    case BINGET:           return get(p, 1);
    case LONG_BINGET:      return get(p, 4);

    case GLOBAL:           TIDE_TRY(push_line(p));
                           TIDE_TRY(push_line(p));
                           return find_global(p);
    case STACK_GLOBAL:     return find_global(p);
    case REDUCE:           return call(p);
    case BINPERSID:        return fetch(p);
    case BUILD:            return build(p);
    default:               return TIDE_FAIL(TIDE_BAD_FILE, "the instruction 0x%02x is not one for plain data",
                                            instruction);
    }
}
/* clang-format on */

static tide_status run(tide_object **result, tide_pickle *p)
{
    for (;;) {
        uint64_t instruction;
        TIDE_TRY(take_unsigned(&instruction, p, 1));
        if (instruction == STOP)
            return pop(result, p);
        TIDE_TRY(step(p, (int)instruction));
    }
}

tide_status tide_pickle_read(tide_datum *datum, const char *bytes, size_t length, const tide_dialect *dialect)
{
    tide_pickle p = {.at = bytes, .end = bytes + length, .length = length, .dialect = dialect};
    tide_object *result;
    tide_status status = run(&result, &p);
    if (status == TIDE_OK)
        status = tide_object_to_datum(datum, result);
    else
        tide_set_error("in the pickle, before byte %td: %s", p.at - bytes, tide_error_message());

    for (size_t i = 0; i < p.all.count; i++) {
        empty_object(p.all.items[i]);
        free(p.all.items[i]);
    }
    free(p.all.items);
    free(p.stack.items);
    free(p.memo.items);
    return status;
}
