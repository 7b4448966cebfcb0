---Batches of images as the modules take them: a tensor buffer, or a tensor of shape (N, H, W, C).
local core = require("tide.core")
local errors = require("tide.errors")

local batch = {}

---@param value any
---@return boolean
function batch.is_buffer(value)
  return getmetatable(value) == "tide.TensorBuffer"
end

---@param tensors tide.Tensor|userdata
---@return tide.Tensor[]
function batch.items(tensors)
  local items = {}
  for i, item in ipairs(tensors --[[@as any]]) do
    items[i] = item
  end
  return items
end

---@param owner string
---@param input any
---@param channels? integer that every image must have
---@return tide.Tensor[] images at least one
function batch.images(owner, input, channels)
  errors.check(batch.is_buffer(input) or core.is_tensor(input) and input.ndim == 4 and input.device == "cpu",
    "%s: the input must be a tensor buffer of images, or (N, H, W, C) on the CPU, not %s", owner,
    errors.describe(input))
  local images = batch.items(input)
  errors.check(images[1], "%s: the batch is empty", owner)
  for i, image in ipairs(images) do
    if image.ndim ~= 3 or image:numel() == 0 or image:size(3) ~= (channels or image:size(3)) then
      errors.raise("%s: image %d is %s, but must be (H, W, %s) and have pixels", owner, i, errors.describe(image),
        channels or "C")
    end
  end
  return images
end

---A tensor with an integer for each image.
---@param owner string
---@param name string
---@param codes any
---@param count integer
---@return tide.Tensor
function batch.codes(owner, name, codes, count)
  errors.check(core.is_tensor(codes) and codes.ndim == 1 and #codes == count and not codes:is_floating_point(),
    "%s: %s must be a vector of %d integers, one for each image, not %s", owner, name, count, errors.describe(codes))
  return codes
end

return batch
