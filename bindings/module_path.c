/* Which module an error happened in. The answer is read off the Lua stack when the error is raised,
 * so calls that succeed pay nothing, and no handler has to catch the error and raise it again. */
#include <stdio.h>
#include <string.h>

#include "binding.h"

/* Reaching a level takes as many steps as its number. */
enum { DEEPEST_LEVEL = 1000, FEW_LEVELS = 16, LONGEST_PATH = 200 };

/* The module that a running function has as its first argument, if any. */
static tide_module *receiver_of(lua_State *L, const lua_Debug *frame)
{
    if (!lua_getlocal(L, frame, 1))
        return NULL;
    tide_module *module = tide_lua_to_module(L, -1);
    lua_pop(L, 1);
    return module;
}

typedef struct lineage {
    char path[2 * sizeof(tide_text)]; /* ".features.3" */
    const tide_module *innermost, *outermost;
} lineage;

static lineage find_lineage(lua_State *L, int levels)
{
    lineage found = {0};
    char *path = found.path;
    lua_Debug frame;
    for (int level = 1; level <= levels && lua_getstack(L, level, &frame); level++) {
        tide_module *outer = receiver_of(L, &frame);
        tide_text step = {""};
        if (!found.innermost)
            found.innermost = found.outermost = outer;
        if (!outer || outer == found.outermost || strlen(path) > LONGEST_PATH ||
            tide_module_locate(&step, outer, found.outermost) != TIDE_OK || !step.text[0])
            continue;
        size_t length = strlen(step.text);
        memmove(path + length + 1, path, strlen(path) + 1);
        memcpy(path + 1, step.text, length);
        path[0] = '.';
        found.outermost = outer;
    }
    return found;
}

/* This is asked before each op, so it must stay cheap in a runaway recursion, or that would never overflow.
 */
tide_text tide_lua_module_scope(lua_State *L)
{
    lineage found =
        find_lineage(L, lua_getstack(L, DEEPEST_LEVEL, &(lua_Debug){0}) ? FEW_LEVELS : DEEPEST_LEVEL);
    tide_text scope = {""};
    for (char *dot = strchr(found.path, '.'); dot; dot = strchr(dot, '.'))
        *dot = '/';
    if (found.outermost)
        snprintf(scope.text, sizeof scope.text, "%.60s%.*s", tide_module_class_name(found.outermost),
                 LONGEST_PATH, found.path);
    return scope;
}

tide_text tide_lua_module_path(lua_State *L)
{
    lineage found = find_lineage(L, DEEPEST_LEVEL);
    char *path = found.path;
    tide_text line = {""};
    size_t length = strlen(path);
    if (length > LONGEST_PATH)
        memcpy(path + length - LONGEST_PATH + 1, "...", sizeof "..." - 1);
    if (length > 0)
        snprintf(line.text, sizeof line.text, "\n  in %.*s (%.60s)", LONGEST_PATH,
                 path + 1 + (length > LONGEST_PATH ? length - LONGEST_PATH : 0),
                 tide_module_class_name(found.innermost));
    return line;
}
