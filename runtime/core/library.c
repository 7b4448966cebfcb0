#include "core/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static tide_library *libraries;

void tide_library_register(tide_library *library)
{
    library->next = libraries;
    libraries = library;
}

/* "$ORIGIN/" would do, but a sanitizer's wrapper of dlopen makes that its own folder. */
static void *open_beside_libtide(const char *file)
{
    Dl_info libtide;
    const char *own_path = dladdr(&libraries, &libtide) ? libtide.dli_fname : "";
    const char *slash = strrchr(own_path, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - own_path) : 0, own_path, file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static bool find_symbols(void *handle, const tide_symbol *symbols)
{
    for (; symbols->name; symbols++) {
        void *address = dlsym(handle, symbols->name);
        if (!address)
            return false;
        memcpy(symbols->pointer, &address, sizeof address);
    }
    return true;
}

bool tide_library_open(tide_library *library)
{
    void *handle =
        library->is_ours ? open_beside_libtide(library->file) : dlopen(library->file, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *loaded;
    library->is_loaded =
        handle && find_symbols(handle, library->symbols) && dlinfo(handle, RTLD_DI_LINKMAP, &loaded) == 0;
    snprintf(library->outcome.text, sizeof library->outcome.text, "%s",
             library->is_loaded ? loaded->l_name : dlerror());
    return library->is_loaded;
}

/* pthread_once passes no argument. */
static _Thread_local tide_library *wanted;

static void open_wanted(void)
{
    if (wanted->open)
        wanted->open(wanted);
    else
        tide_library_open(wanted);
}

tide_status tide_library_require(tide_library *library)
{
    wanted = library;
    pthread_once(&library->once, open_wanted);
    if (!library->is_loaded)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "cannot load %s\n  %s", library->name, library->outcome.text);
    return TIDE_OK;
}

bool tide_load_library(tide_library_report *out, int index)
{
    tide_library *library = libraries;
    for (; library && index != 0; index--)
        library = library->next;
    if (!library)
        return false;
    bool is_loaded = tide_library_require(library) == TIDE_OK;
    *out = (tide_library_report){library->name, is_loaded, library->outcome.text};
    return true;
}
