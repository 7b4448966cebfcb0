-- A few steps of training, through each library that an installed tide has to find.
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

tide.manual_seed(1)
local x, labels = tide.randn(8, 1, 6, 6), tide.randint(1, 4, { 8 })
local model = nn.Sequential({ nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3) })
local optimizer = tide.optim.Adam(model:parameters(), { lr = 0.03 })
local losses = {}
for step = 1, 20 do
  local loss = F.cross_entropy(model(x), labels)
  optimizer:zero_grad()
  loss:backward()
  optimizer:step()
  losses[step] = loss:item()
end
assert(losses[#losses] < losses[1] / 4, "the loss did not fall")

local picture = tide.randint(0, 256, { 4, 5, 3 }, { dtype = "uint8" })
tide.image.save(picture, "picture.png")
assert(tide.equal(tide.image.load("picture.png"), picture), "the picture changed")
assert(tide.linalg.det(2 * tide.eye(3)):item() == 8, "the determinant is wrong")

print(("  loss %.2f -> %.2f"):format(losses[1], losses[#losses]))
