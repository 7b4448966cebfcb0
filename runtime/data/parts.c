#include "data/parts.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/shape.h"
#include "io/file.h"

enum { MOST_DIGITS = 18 };

tide_status tide_part_names_from(tide_part_names *out, const tide_parts *parts)
{
    size_t folder_length = strlen(parts->folder), prefix_length = strlen(parts->prefix);
    TIDE_REQUIRE(folder_length > 0 && folder_length < sizeof out->folder,
                 "the folder's path has %zu bytes, but must have from 1 to %zu", folder_length,
                 sizeof out->folder - 1);
    TIDE_REQUIRE(prefix_length < sizeof out->prefix && !strchr(parts->prefix, '/'),
                 "the prefix \"%.200s\" cannot start a file's name", parts->prefix);
    TIDE_REQUIRE(parts->count >= 0 && parts->count <= TIDE_MAX_PARTS,
                 "a data set has from 1 to %d parts, not " TIDE_I64, TIDE_MAX_PARTS, parts->count);
    TIDE_REQUIRE(parts->digits >= 0 && parts->digits <= MOST_DIGITS,
                 "a part's number has at most %d digits, not " TIDE_I64, MOST_DIGITS, parts->digits);
    while (folder_length > 1 && parts->folder[folder_length - 1] == '/')
        folder_length--;
    *out = (tide_part_names){.count = parts->count, .digits = parts->digits};
    memcpy(out->folder, parts->folder, folder_length);
    memcpy(out->prefix, parts->prefix, prefix_length);
    return TIDE_OK;
}

tide_part_path tide_part_path_of(const tide_part_names *names, int64_t part)
{
    tide_part_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%0*" PRId64, names->folder, names->prefix,
             (int)tide_min(names->digits, MOST_DIGITS), part);
    return path;
}

/* The files whose names are the prefix and a number. */
typedef struct census {
    int64_t files, highest, fewest_digits;
} census;

static void count_file(census *found, const tide_part_names *names, const char *name)
{
    size_t prefix_length = strlen(names->prefix);
    if (strncmp(name, names->prefix, prefix_length) != 0)
        return;
    const char *number = name + prefix_length;
    int64_t digits = (int64_t)strspn(number, "0123456789");
    if (digits == 0 || digits > MOST_DIGITS || number[digits] != '\0')
        return;
    bool is_padded = number[0] == '0' && digits > 1;
    if (names->digits > 0 && (is_padded ? digits != names->digits : digits < names->digits))
        return;
    found->files++;
    found->highest = tide_max(found->highest, strtoll(number, NULL, 10));
    found->fewest_digits = tide_min(found->fewest_digits, digits);
}

static tide_status take_census(census *found, const tide_part_names *names)
{
    DIR *folder = opendir(names->folder);
    if (!folder)
        return tide_fail_on_file("read the folder", names->folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count_file(found, names, entry->d_name);
    closedir(folder);
    return TIDE_OK;
}

tide_status tide_find_parts(tide_part_names *names)
{
    census found = {.fewest_digits = MOST_DIGITS};
    TIDE_TRY(take_census(&found, names));
    if (found.files == 0)
        return TIDE_FAIL(TIDE_IO_ERROR, "the folder has no parts: %s is missing",
                         tide_part_path_of(names, 0).text);
    bool takes_all = names->count == 0;
    names->count = takes_all ? found.highest + 1 : names->count;
    names->digits = names->digits ? names->digits : found.fewest_digits;

    for (int64_t part = 0; part < names->count; part++)
        if (access(tide_part_path_of(names, part).text, F_OK) != 0)
            return TIDE_FAIL(TIDE_IO_ERROR, "%s is missing\n  the parts are numbered from 0 to " TIDE_I64,
                             tide_part_path_of(names, part).text, names->count - 1);
    TIDE_REQUIRE(!takes_all || found.files == names->count,
                 "%s has parts whose numbers are padded to different lengths\n"
                 "  hint: part_name_suffix_length chooses one set",
                 names->folder);
    return TIDE_OK;
}

tide_status tide_parts_list(tide_tensor **out, const tide_parts *parts)
{
    tide_part_names names;
    TIDE_TRY(tide_part_names_from(&names, parts));
    TIDE_TRY(tide_find_parts(&names));
    size_t longest = strlen(tide_part_path_of(&names, names.count - 1).text) + 1;
    char *paths = tide_malloc((size_t)names.count, longest), *end = paths;
    if (!paths)
        return TIDE_OUT_OF_MEMORY;
    for (int64_t part = 0; part < names.count; part++)
        end = stpcpy(end, tide_part_path_of(&names, part).text) + 1;
    tide_status status = tide_tensor_from_host(out, paths, TIDE_SHAPE(end - paths), TIDE_UINT8, TIDE_CPU);
    free(paths);
    return status;
}
