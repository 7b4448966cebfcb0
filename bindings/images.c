/* Images. lua/tide/image gives these functions their public forms.
 *
 * All settings arrive as one recipe, of which each function uses the part that concerns it. Argument 1 is
 * always the name of what the user called, for messages. */
#include "images.h"

#include "data.h"
#include "tide/image_tensors.h"

static const char recipe_class[] = "tide.ImageRecipe";

/* Recipes -------------------------------------------------------------------------------------- */

/* These read the fields of the table in argument 2. */

static int choice_field(lua_State *L, const char *name, const char *const *choices)
{
    lua_getfield(L, 2, name);
    int choice = luaL_checkoption(L, -1, choices[0], choices);
    lua_pop(L, 1);
    return choice;
}

static bool flag_field(lua_State *L, const char *name)
{
    lua_getfield(L, 2, name);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

/* Item `place` of a list, or a number that stands for all. */
static double number_field(lua_State *L, const char *name, int place, double fallback)
{
    int top = lua_gettop(L);
    if (lua_getfield(L, 2, name) == LUA_TTABLE)
        lua_geti(L, -1, place);
    double number = luaL_optnumber(L, -1, fallback);
    lua_settop(L, top);
    return number;
}

/* Saturates, so that the runtime's check sees what is far too large. */
static int64_t integer_field(lua_State *L, const char *name, int place)
{
    double number = number_field(L, name, place, 0);
    return number > -0x1p62 && number < 0x1p62 ? (int64_t)number : INT64_MAX;
}

/* image_recipe(owner, settings), which are tide.image.Settings. */
static int image_recipe(lua_State *L)
{
    static const char *const color_spaces[] = {"RGB", "BGR", "GRAY", NULL};
    static const char *const crops[] = {"none", "center", "random", NULL};
    static const char *const interpolations[] = {"auto", "nearest_neighbor", "bilinear", "bicubic", "area",
                                                 NULL};
    static const char *const dtypes[] = {"float32", "uint8", NULL};
    const char *owner = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    tide_image_recipe recipe = {
        .decoding = {choice_field(L, "color_space", color_spaces), flag_field(L, "ignores_orientation")},
        .crop = choice_field(L, "crop", crops),
        .center_fraction = number_field(L, "crop_fraction", 1, 1),
        .random_crop.attempts = integer_field(L, "num_attempts", 1),
        .size = {.width = integer_field(L, "size", 1), .height = integer_field(L, "size", 2)},
        .resampling = {choice_field(L, "interpolation", interpolations), flag_field(L, "antialias")},
        .mirror_probability = number_field(L, "mirror", 1, 0),
        .dtype = choice_field(L, "dtype", dtypes) ? TIDE_UINT8 : TIDE_FLOAT32,
        .normalization.channels_last = flag_field(L, "channels_last"),
    };
    for (int i = 0; i < 2; i++) {
        recipe.random_crop.area[i] = number_field(L, "random_area", i + 1, 1);
        recipe.random_crop.aspect_ratio[i] = number_field(L, "random_aspect_ratio", i + 1, 1);
    }
    for (int i = 0; i < 3; i++) {
        recipe.normalization.mean[i] = (float)number_field(L, "mean", i + 1, 0);
        recipe.normalization.std[i] = (float)number_field(L, "std", i + 1, 1);
    }
    tide_lua_check(L, tide_lua_blame(owner, tide_image_recipe_check(&recipe)));
    *(tide_image_recipe *)tide_lua_new_owner(L, recipe_class, sizeof recipe) = recipe;
    return 1;
}

tide_image_recipe tide_lua_check_recipe(lua_State *L, int index)
{
    return *(tide_image_recipe *)luaL_checkudata(L, index, recipe_class);
}

/* A seed at `index`, and a position after it. */
static tide_generator check_key(lua_State *L, int index)
{
    return (tide_generator){(uint64_t)luaL_optinteger(L, index, 0),
                            (uint64_t)luaL_optinteger(L, index + 1, 0)};
}

#define CALL_RUNTIME(L, call) TIDE_WITH_RETRY(L, tide_lua_blame(luaL_checkstring(L, 1), call))

/* Files ---------------------------------------------------------------------------------------- */

/* load_image(owner, recipe, path) */
static int load_image(lua_State *L)
{
    tide_image_decoding decoding = tide_lua_check_recipe(L, 2).decoding;
    const char *path = tide_lua_check_text(L, 3, "image.load: the path");
    tide_tensor **image = tide_lua_new_tensor(L);
    CALL_RUNTIME(L, tide_image_load(image, path, decoding));
    return 1;
}

/* save_image(owner, image, path, format, quality) */
static int save_image(lua_State *L)
{
    static const char *const formats[] = {"jpeg", "png", "webp", NULL};
    const char *path = tide_lua_check_text(L, 3, "image.save: the path");
    tide_image_format format = luaL_checkoption(L, 4, NULL, formats);
    int quality = (int)luaL_checkinteger(L, 5);
    CALL_RUNTIME(L, tide_image_save(tide_lua_check_tensor(L, 2, "the image"), path, format, quality));
    return 0;
}

/* Batches -------------------------------------------------------------------------------------- */

/* decode_images(owner, recipe, buffer of files) */
static int decode_images(lua_State *L)
{
    tide_image_recipe recipe = tide_lua_check_recipe(L, 2);
    tide_image_decoder decoder = {recipe.decoding, .dtype = recipe.dtype};
    tide_results *images = tide_lua_new_buffer(L);
    CALL_RUNTIME(L, tide_images_decode(images, tide_lua_check_buffer(L, 3), &decoder));
    return 1;
}

/* decode_record_images(owner, recipe, batch, name, seed?, position?) */
static int decode_record_images(lua_State *L)
{
    tide_image_recipe recipe = tide_lua_check_recipe(L, 2);
    const char *owner = luaL_checkstring(L, 1), *name = tide_lua_check_text(L, 4, "the feature's name");
    tide_image_decoder decoder = {recipe.decoding, TIDE_UINT8,
                                  recipe.crop == TIDE_CROP_RANDOM ? &recipe.random_crop : NULL,
                                  check_key(L, 5)};
    tide_results *images = tide_lua_new_buffer(L);
    CALL_RUNTIME(L, tide_decode_images(images, tide_lua_check_batch(L, 3, owner), name, &decoder));
    return 1;
}

/* resize_images(owner, recipe, targets, sources), of which the last two are buffers. */
static int resize_images(lua_State *L)
{
    tide_resampling resampling = tide_lua_check_recipe(L, 2).resampling;
    CALL_RUNTIME(L, tide_images_resize(tide_lua_check_buffer(L, 3), tide_lua_check_buffer(L, 4), resampling));
    return 0;
}

/* normalize_images(owner, recipe, targets, sources, mirrors?), with a byte in `mirrors` for each image. */
static int normalize_images(lua_State *L)
{
    tide_normalization normalization = tide_lua_check_recipe(L, 2).normalization;
    size_t count;
    const char *mirrors = luaL_optlstring(L, 5, NULL, &count);
    luaL_argcheck(L, !mirrors || count == tide_lua_check_buffer(L, 4).count, 5,
                  "there must be one for each image");
    CALL_RUNTIME(L, tide_images_normalize(tide_lua_check_buffer(L, 3), tide_lua_check_buffer(L, 4),
                                          &normalization, mirrors));
    return 0;
}

/* draw_mirror(probability, seed, position) */
static int draw_mirror(lua_State *L)
{
    lua_pushboolean(L, tide_random_mirror_draw(luaL_checknumber(L, 1), check_key(L, 2)));
    return 1;
}

int tide_lua_open_images(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"decode_images", decode_images},
        {"decode_record_images", decode_record_images},
        {"draw_mirror", draw_mirror},
        {"image_recipe", image_recipe},
        {"load_image", load_image},
        {"normalize_images", normalize_images},
        {"resize_images", resize_images},
        {"save_image", save_image},
        {0},
    };
    tide_lua_new_class(L, recipe_class, (luaL_Reg[]){{0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    lua_pushinteger(L, TIDE_MAX_IMAGE_PIXELS);
    lua_setfield(L, 1, "max_image_pixels");
    return 0;
}
