#include "io/ties.h"

#include "core/tensor.h"

/* `firsts` maps a place in memory to the first name that had it. */
static bool note_tensor(json_t *ties, json_t *firsts, const char *name, const tide_tensor *tensor)
{
    tide_shape strides = {.rank = tensor->shape.rank};
    for (int dim = 0; dim < strides.rank; dim++)
        strides.dims[dim] = tensor->strides[dim];
    char place[3 * sizeof(tide_text)];
    snprintf(place, sizeof place, "%p " TIDE_I64 " %s %s", (void *)tensor->storage, tensor->offset,
             TIDE_SHOW(tensor), TIDE_SHOW_SHAPE(&strides));
    json_t *first = json_object_get(firsts, place);
    return (first ? json_object_set(ties, name, first)
                  : json_object_set_new(firsts, place, json_string(name))) == 0;
}

json_t *tide_ties_find(const tide_safetensors *content)
{
    json_t *ties = json_object(), *firsts = json_object(), *index;
    bool is_whole = ties && firsts;
    const char *name;
    json_object_foreach (content->places, name, index)
        is_whole = is_whole && note_tensor(ties, firsts, name, content->tensors[json_integer_value(index)]);
    json_decref(firsts);
    if (!is_whole)
        json_decref(ties);
    return is_whole ? ties : NULL;
}

static tide_tensor *tensor_named(const tide_safetensors *content, const char *name)
{
    const json_t *index = name ? json_object_get(content->places, name) : NULL;
    return index ? content->tensors[json_integer_value(index)] : NULL;
}

static tide_status restore(tide_safetensors *content, json_t *ties)
{
    TIDE_EXPECT(json_is_object(ties), "it is not a JSON object");
    const char *name;
    json_t *first_name;
    json_object_foreach (ties, name, first_name) {
        tide_tensor *copy = tensor_named(content, name);
        const tide_tensor *first = tensor_named(content, json_string_value(first_name));
        TIDE_EXPECT(copy && first && copy->dtype == first->dtype &&
                        tide_shape_equal(&copy->shape, &first->shape),
                    "\"%.200s\" is not a tensor that is tied to one of its own dtype and shape", name);
        tide_tensor_adopt(copy, first);
    }
    return TIDE_OK;
}

tide_status tide_ties_restore(tide_safetensors *content, const char *text)
{
    json_t *ties = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    tide_status status = restore(content, ties);
    json_decref(ties);
    return status;
}
