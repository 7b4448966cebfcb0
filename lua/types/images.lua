---@meta _
-- What bindings/images.c adds to tide.core. `owner` starts the messages.

---@class tide.core
---@field max_image_pixels integer
local core = {}

---The fields of tide_image_recipe. A number stands for every item of a list.
---@class tide.image.Settings
---@field color_space? "RGB"|"BGR"|"GRAY"
---@field ignores_orientation? boolean
---@field crop? "none"|"center"|"random"
---@field crop_fraction? number
---@field random_area? number[]
---@field random_aspect_ratio? number[]
---@field num_attempts? integer
---@field size? integer|integer[] the width and the height
---@field interpolation? "auto"|"nearest_neighbor"|"bilinear"|"bicubic"|"area"
---@field antialias? boolean
---@field mirror? number its probability
---@field dtype? "float32"|"uint8"
---@field mean? number|number[] in levels of 0 to 255
---@field std? number|number[]
---@field channels_last? boolean

---@param owner string
---@param settings tide.image.Settings
---@return userdata recipe
function core.image_recipe(owner, settings) end

---@param owner string
---@param recipe userdata
---@param path string
---@return tide.Tensor
function core.load_image(owner, recipe, path) end

---@param owner string
---@param image tide.Tensor
---@param path string
---@param format "jpeg"|"png"|"webp"
---@param quality integer
function core.save_image(owner, image, path, format, quality) end

---@param owner string
---@param recipe userdata
---@param files userdata a tensor buffer
---@return userdata buffer
function core.decode_images(owner, recipe, files) end

---@param owner string
---@param recipe userdata
---@param batch userdata
---@param name string
---@param seed? integer
---@param position? integer of the first record
---@return userdata buffer
function core.decode_record_images(owner, recipe, batch, name, seed, position) end

---@param owner string
---@param recipe userdata
---@param targets userdata a tensor buffer
---@param sources userdata a tensor buffer
function core.resize_images(owner, recipe, targets, sources) end

---@param owner string
---@param recipe userdata
---@param targets userdata a tensor buffer
---@param sources userdata a tensor buffer
---@param mirrors? string a byte for each image
function core.normalize_images(owner, recipe, targets, sources, mirrors) end

---@param probability number
---@param seed integer
---@param position integer
---@return boolean
function core.draw_mirror(probability, seed, position) end
