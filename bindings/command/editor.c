/* Line editing and history, by libedit, which is loaded only when an editor is opened. */
#include <dlfcn.h>
#include <histedit.h>
#include <stdbool.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "command.h"

/* clang-format off */
#define LIBEDIT_FUNCTIONS(X) \
    X(el_init) X(el_end) X(el_set) X(el_wset) X(el_get) X(el_source) X(el_gets) X(el_line) X(el_wline) \
    X(el_cursor) X(el_insertstr) X(el_push) X(history_init) X(history_end) X(history)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(&name) name; /* NOLINT(bugprone-macro-parentheses) */
    LIBEDIT_FUNCTIONS(DECLARE)
} libedit;

enum { HISTORY_ENTRIES = 2000 };

/* The stack while a line is read. */
enum { EDITOR = 1, PROMPT, START, COMPLETE, PASTED };

static const char editor_class[] = "tide.Editor";

typedef struct editor {
    EditLine *line;
    History *history;
    lua_State *reader;
    const char *prompt;
    bool is_cancelled;
} editor;

static editor *editor_of(EditLine *line)
{
    void *self = NULL;
    libedit.el_get(line, EL_CLIENTDATA, &self);
    return self;
}

/* Keys ----------------------------------------------------------------------------------------- */

/* An error must not jump through libedit, so whatever uses Lua runs under this. */
static unsigned char run_key(EditLine *line, lua_CFunction action)
{
    lua_State *L = editor_of(line)->reader;
    lua_pushcfunction(L, action);
    lua_pushlightuserdata(L, line);
    lua_pushvalue(L, COMPLETE);
    if (lua_pcall(L, 2, 2, 0) != LUA_OK) {
        lua_pop(L, 1);
        return CC_ERROR;
    }
    lua_Integer outcome = lua_tointeger(L, -2);
    lua_replace(L, PASTED);
    lua_pop(L, 1);
    return (unsigned char)outcome;
}

static void move_to_end(EditLine *line)
{
    const LineInfoW *text = libedit.el_wline(line);
    libedit.el_cursor(line, (int)(text->lastchar - text->cursor));
}

static int complete(lua_State *L)
{
    EditLine *line = lua_touserdata(L, 1);
    const LineInfo *text = libedit.el_line(line);
    lua_pushlstring(L, text->buffer, (size_t)(text->cursor - text->buffer));
    lua_call(L, 1, 2);
    libedit.el_insertstr(line, lua_tostring(L, -2));
    const char *listing = lua_tostring(L, -1);
    if (listing)
        printf("\n%s\n", listing);
    lua_pushinteger(L, listing ? CC_REDISPLAY : CC_REFRESH);
    return 1;
}

/* Inserts a paste's first line. If there are more, they end the reading and are its second result. */
static int paste(lua_State *L)
{
    static const char end_mark[] = "\033[201~";
    const size_t mark_size = strlen(end_mark);
    EditLine *line = lua_touserdata(L, 1);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        luaL_addchar(&text, byte);
        size_t size = luaL_bufflen(&text);
        if (size >= mark_size && memcmp(luaL_buffaddr(&text) + size - mark_size, end_mark, mark_size) == 0) {
            luaL_buffsub(&text, mark_size);
            break;
        }
    }
    luaL_pushresult(&text);
    const char *pasted = lua_tostring(L, -1), *rest = strpbrk(pasted, "\r\n");
    libedit.el_insertstr(line, rest ? lua_pushlstring(L, pasted, (size_t)(rest - pasted)) : pasted);
    if (rest)
        libedit.el_push(line, "\n");
    lua_pushinteger(L, CC_REFRESH);
    lua_pushstring(L, rest);
    return 2;
}

static unsigned char on_tab(EditLine *line, wint_t key)
{
    (void)key;
    return run_key(line, complete);
}

static unsigned char on_paste(EditLine *line, wint_t key)
{
    (void)key;
    return run_key(line, paste);
}

static unsigned char on_cancel(EditLine *line, wint_t key)
{
    (void)key;
    editor_of(line)->is_cancelled = true;
    move_to_end(line);
    libedit.el_insertstr(line, "^C");
    libedit.el_push(line, "\n");
    return CC_REFRESH;
}

static char *give_prompt(EditLine *line)
{
    return (char *)editor_of(line)->prompt;
}

static void bind_keys(EditLine *line)
{
    static const char *const keys[][2] = {
        {"^I", "tide-complete"},
        {"^C", "tide-cancel"},
        {"\033[200~", "tide-paste"},
        {"^R", "em-inc-search-prev"},
        {"^U", "vi-kill-line-prev"},
        {"^W", "ed-delete-prev-word"},
        {"\033[A", "ed-search-prev-history"},
        {"\033OA", "ed-search-prev-history"},
        {"\033[B", "ed-search-next-history"},
        {"\033OB", "ed-search-next-history"},
        {"\033[1~", "ed-move-to-beg"},
        {"\033[4~", "ed-move-to-end"},
        {"\033[3~", "ed-delete-next-char"},
        {"\033[1;5C", "em-next-word"},
        {"\033[1;5D", "ed-prev-word"},
    };
    libedit.el_set(line, EL_EDITOR, "emacs");
    libedit.el_wset(line, EL_ADDFN, L"tide-complete", L"Complete a name", on_tab);
    libedit.el_wset(line, EL_ADDFN, L"tide-cancel", L"Drop the entry", on_cancel);
    libedit.el_wset(line, EL_ADDFN, L"tide-paste", L"Take a bracketed paste", on_paste);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        libedit.el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    libedit.el_source(line, NULL);
}

/* Methods -------------------------------------------------------------------------------------- */

/* Comes before the prompt, or keys that follow that at once would be echoed twice. Ctrl-C becomes a key,
 * to keep its place among the others where a signal would race with them. libedit undoes both. */
static void take_terminal(EditLine *line)
{
    libedit.el_set(line, EL_PREP_TERM, 1);
    struct termios settings;
    if (tcgetattr(STDIN_FILENO, &settings) == 0) {
        settings.c_cc[VINTR] = _POSIX_VDISABLE;
        tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    }
}

static int read_line(lua_State *L)
{
    editor *self = luaL_checkudata(L, EDITOR, editor_class);
    self->prompt = luaL_checkstring(L, PROMPT);
    self->reader = L;
    self->is_cancelled = false;
    libedit.el_push(self->line, luaL_checkstring(L, START));
    lua_settop(L, PASTED);

    take_terminal(self->line);
    int size = 0;
    const char *text = libedit.el_gets(self->line, &size);
    if (self->is_cancelled)
        lua_pushboolean(L, false);
    else
        lua_pushstring(L, text);
    lua_insert(L, PASTED);
    return 2;
}

static History *read_history(const char *path)
{
    History *history = libedit.history_init();
    HistEvent event;
    if (history) {
        libedit.history(history, &event, H_SETSIZE, HISTORY_ENTRIES);
        libedit.history(history, &event, H_SETUNIQUE, 1);
        libedit.history(history, &event, H_LOAD, path);
    }
    return history;
}

/* The file is read again, to keep what other sessions have added, and is replaced whole. */
static int remember(lua_State *L)
{
    const editor *self = luaL_checkudata(L, EDITOR, editor_class);
    const char *entry = luaL_checkstring(L, 2);
    lua_getiuservalue(L, EDITOR, 1);
    const char *path = lua_tostring(L, -1), *draft = lua_pushfstring(L, "%s.%d", path, (int)getpid());

    HistEvent event;
    libedit.history(self->history, &event, H_ENTER, entry);
    History *shared = *path ? read_history(path) : NULL;
    if (shared) {
        libedit.history(shared, &event, H_ENTER, entry);
        if (libedit.history(shared, &event, H_SAVE, draft) < 0 || rename(draft, path) != 0)
            unlink(draft);
        libedit.history_end(shared);
    }
    return 0;
}

static int collect_editor(lua_State *L)
{
    editor *self = luaL_checkudata(L, EDITOR, editor_class);
    if (self->line)
        libedit.el_end(self->line);
    if (self->history)
        libedit.history_end(self->history);
    *self = (editor){0};
    return 0;
}

static bool load_libedit(void)
{
    void *library = dlopen(TIDE_LIBEDIT, RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;
#define FIND(name) is_whole = is_whole && (libedit.name = dlsym(library, #name));
    LIBEDIT_FUNCTIONS(FIND)
    return is_whole;
}

static int open_editor(lua_State *L)
{
    const char *history_path = luaL_checkstring(L, 1);
    if (!load_libedit())
        return luaL_error(L, "the REPL needs libedit: %s", dlerror());

    editor *self = lua_newuserdatauv(L, sizeof *self, 1);
    *self = (editor){.prompt = ""};
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    luaL_newmetatable(L, editor_class);
    luaL_setfuncs(L, (luaL_Reg[]){{"read", read_line}, {"remember", remember}, {"__gc", collect_editor}, {0}},
                  0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);

    self->history = read_history(history_path);
    self->line = libedit.el_init("tide", stdin, stdout, stderr);
    if (!self->history || !self->line)
        return luaL_error(L, "not enough memory for the line editor");
    libedit.el_set(self->line, EL_CLIENTDATA, self);
    libedit.el_set(self->line, EL_SIGNAL, 1);
    libedit.el_set(self->line, EL_HIST, libedit.history, self->history);
    libedit.el_set(self->line, EL_PROMPT_ESC, give_prompt, '\1');
    bind_keys(self->line);
    return 1;
}

const luaL_Reg tide_editor_functions[] = {{"open_editor", open_editor}, {0}};
