/* Modules, and the rules for their members. */
#include "tide/module.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "core/tensor.h"

typedef struct slot {
    tide_member member; /* first, so that a member leads back to its slot */
    bool is_vacated;
    char name[];
} slot;

struct tide_module {
    size_t references;
    size_t parents; /* slots that hold it */
    bool is_training;
    slot **slots;
    size_t count, capacity;
    void *by_name;          /* the same slots, as a tsearch tree */
    tide_module *next_dead; /* links the modules that a release has yet to free */
    char class_name[];
};

tide_status tide_module_new(tide_module **out, const char *class_name)
{
    size_t size = strlen(class_name) + 1;
    tide_module *module = tide_calloc(1, sizeof *module + size);
    if (!module)
        return TIDE_OUT_OF_MEMORY;
    module->references = 1;
    module->is_training = true;
    memcpy(module->class_name, class_name, size);
    *out = module;
    return TIDE_OK;
}

tide_module *tide_module_retain(tide_module *module)
{
    if (module)
        module->references++;
    return module;
}

/* Takes the value out of a slot. The caller gets the reference to the child, if there was one. */
static tide_module *take_value(slot *s)
{
    tide_module *child = s->member.child;
    if (child)
        child->parents--;
    tide_tensor_release(s->member.tensor);
    s->member.tensor = NULL;
    s->member.child = NULL;
    return child;
}

static tide_module *drop_reference(tide_module *module, tide_module *dead)
{
    if (!module || --module->references > 0)
        return dead;
    module->next_dead = dead;
    return module;
}

void tide_module_release(tide_module *module)
{
    for (tide_module *dead = drop_reference(module, NULL); dead;) {
        module = dead;
        dead = module->next_dead;
        for (size_t i = 0; i < module->count; i++)
            dead = drop_reference(take_value(module->slots[i]), dead);
        tdestroy(module->by_name, free);
        free(module->slots);
        free(module);
    }
}

const char *tide_module_class_name(const tide_module *module)
{
    return module->class_name;
}

bool tide_module_is_training(const tide_module *module)
{
    return module->is_training;
}

void tide_module_set_training(tide_module *module, bool is_training)
{
    module->is_training = is_training;
}

/* Slots -------------------------------------------------------------------------------------------- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const tide_member *)a)->name, ((const tide_member *)b)->name);
}

static slot *find_slot(const tide_module *module, const char *name)
{
    slot **found = tfind(&(tide_member){.name = name}, &module->by_name, compare_names);
    return found ? *found : NULL;
}

static tide_status append_slot(slot **out, tide_module *module, const char *name)
{
    if (module->count == module->capacity) {
        size_t capacity = 2 * module->capacity + 2;
        slot **slots = tide_realloc(module->slots, capacity, sizeof(slot *));
        if (!slots)
            return TIDE_OUT_OF_MEMORY;
        module->slots = slots;
        module->capacity = capacity;
    }
    size_t size = strlen(name) + 1;
    slot *s = tide_calloc(1, sizeof *s + size);
    if (!s)
        return TIDE_OUT_OF_MEMORY;
    s->member.name = memcpy(s->name, name, size);
    if (!tsearch(s, &module->by_name, compare_names)) {
        free(s);
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: cannot register \"%s\"", name);
    }
    *out = module->slots[module->count++] = s;
    return TIDE_OK;
}

static void move_to_end(tide_module *module, slot *s)
{
    size_t i = module->count - 1;
    while (module->slots[i] != s)
        i--;
    memmove(&module->slots[i], &module->slots[i + 1], (module->count - 1 - i) * sizeof(slot *));
    module->slots[module->count - 1] = s;
}

/* For a vacated slot. */
static void remove_slot(tide_module *module, slot *s)
{
    move_to_end(module, s);
    module->count--;
    tdelete(s, &module->by_name, compare_names);
    free(s);
}

const tide_member *tide_module_find(const tide_module *module, const char *name)
{
    const slot *s = find_slot(module, name);
    return s && !s->is_vacated ? &s->member : NULL;
}

const tide_member *tide_module_next(const tide_module *module, size_t *position)
{
    while (*position < module->count) {
        const slot *s = module->slots[(*position)++];
        if (!s->is_vacated)
            return &s->member;
    }
    return NULL;
}

/* Follows `path`, cutting it at each dot on the way. */
static tide_status follow(const tide_member **out, const tide_module *module, char *path)
{
    for (;;) {
        const char *name = strsep(&path, ".");
        const tide_member *member = tide_module_find(module, name);
        TIDE_REQUIRE(member && (member->tensor || member->child), "%s has no member \"%s\"",
                     module->class_name, name);
        if (!path) {
            *out = member;
            return TIDE_OK;
        }
        TIDE_REQUIRE(member->child, "\"%s\" of %s is a %s, not a module", name, module->class_name,
                     tide_member_kind_name(member->kind));
        module = member->child;
    }
}

tide_status tide_module_lookup(const tide_member **out, const tide_module *module, const char *path)
{
    size_t size = strlen(path) + 1;
    char *copy = tide_malloc(size, 1);
    if (!copy)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = follow(out, module, memcpy(copy, path, size));
    free(copy);
    return status;
}

/* Rules -------------------------------------------------------------------------------------------- */

const char *tide_member_kind_name(tide_member_kind kind)
{
    return kind == TIDE_MEMBER_PARAMETER ? "parameter" : kind == TIDE_MEMBER_BUFFER ? "buffer" : "module";
}

/* A module without parents is nobody's descendant, so building a tree from the leaves up, as
 * constructors do, never searches. */
static tide_status check_no_cycle(const tide_module *module, const tide_member *member)
{
    tide_text path = {""};
    if (module->parents > 0)
        TIDE_TRY(tide_module_locate(&path, member->child, module));
    TIDE_REQUIRE(
        member->child != module && !path.text[0],
        "%s cannot be the child \"%s\" of %s, which it %s%s\n  a module cannot be its own descendant",
        member->child->class_name, member->name, module->class_name, path.text[0] ? "holds at " : "is",
        path.text);
    return TIDE_OK;
}

static tide_status check_member(const tide_module *module, const tide_member *member)
{
    const char *kind = tide_member_kind_name(member->kind);
    TIDE_REQUIRE(member->name[0] && !strchr(member->name, '.'),
                 "\"%s\" cannot be the name of a %s\n  a name is not empty and has no dot", member->name,
                 kind);
    TIDE_REQUIRE(member->kind == TIDE_MEMBER_CHILD ? !member->tensor : !member->child,
                 "the %s \"%s\" cannot be a %s", kind, member->name, member->child ? "module" : "tensor");
    TIDE_REQUIRE(member->kind != TIDE_MEMBER_PARAMETER || !member->tensor || member->tensor->is_parameter,
                 "the parameter \"%s\" cannot be the plain tensor %s\n"
                 "  hint: wrap it in nn.Parameter, or copy its values in with copy_",
                 member->name, TIDE_SHOW(member->tensor));
    return member->child ? check_no_cycle(module, member) : TIDE_OK;
}

/* Puts a member in `s`, or in a new slot if that is NULL. */
static tide_status store(tide_module *module, slot *s, tide_member member)
{
    TIDE_TRY(check_member(module, &member));
    if (!s)
        TIDE_TRY(append_slot(&s, module, member.name));
    else if (s->member.kind != member.kind)
        move_to_end(module, s);

    tide_tensor_retain(member.tensor);
    if (tide_module_retain(member.child))
        member.child->parents++;
    tide_module_release(take_value(s));
    member.name = s->name;
    s->member = member;
    s->is_vacated = false;
    return TIDE_OK;
}

static tide_status refuse_other_kind(const tide_module *module, const slot *s)
{
    const char *kind = tide_member_kind_name(s->member.kind);
    return TIDE_FAIL(
        TIDE_INVALID, "\"%s\" is already a %s of %s\n  it takes only another %s, or nil to free the name",
        s->name, kind, module->class_name, s->member.kind == TIDE_MEMBER_BUFFER ? "tensor" : kind);
}

tide_status tide_module_register(tide_module *module, const tide_member *member)
{
    slot *s = find_slot(module, member->name);
    if (s && !s->is_vacated && s->member.kind != member->kind)
        return refuse_other_kind(module, s);
    return store(module, s, *member);
}

tide_status tide_module_assign(bool *is_member, tide_module *module, const char *name, tide_tensor *tensor,
                               tide_module *child)
{
    slot *s = find_slot(module, name);
    bool is_free = !s || s->is_vacated;
    tide_member member = {.name = name, .tensor = tensor, .child = child};

    if (tensor && (tensor->is_parameter || (!is_free && s->member.kind == TIDE_MEMBER_PARAMETER))) {
        member.kind = TIDE_MEMBER_PARAMETER;
    } else if (child && (is_free || s->member.kind != TIDE_MEMBER_PARAMETER)) {
        member.kind = TIDE_MEMBER_CHILD;
    } else if (tensor && s && s->member.kind == TIDE_MEMBER_BUFFER) {
        member.kind = TIDE_MEMBER_BUFFER;
        member.is_transient = s->member.is_transient;
    } else if (is_free) {
        if (s)
            remove_slot(module, s);
        *is_member = false;
        return TIDE_OK;
    } else {
        return refuse_other_kind(module, s);
    }
    TIDE_TRY(store(module, s, member));
    *is_member = true;
    return TIDE_OK;
}

void tide_module_vacate(tide_module *module, const char *name)
{
    slot *s = find_slot(module, name);
    if (s) {
        s->is_vacated = true;
        tide_module_release(take_value(s));
    }
}
