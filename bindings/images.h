/* What the binding of images offers to those of data sets. */
#pragma once

#include "binding.h"
#include "tide/image.h"

/* Copies the recipe at `index`, which has passed its check. Lua makes one from a user's table of options
 * with require("tide.image.recipe")(owner, options), where `owner` starts the messages. */
tide_image_recipe tide_lua_check_recipe(lua_State *L, int index);
