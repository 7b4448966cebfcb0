-- Teaches a pretrained ResNet-18 the classes in two folders, each with a subfolder of pictures for each class.
--   tide train examples/configs/image_folder.lua data.train=photos/train data.validation=photos/val
-- model.weights=nil starts from random weights, and downloads nothing.
return {
  epochs = 5,
  batch_size = 16,

  data = {
    type = "ImageFolder",
    train = "photos/train",
    validation = "photos/val",
    image = { size = 224, crop = "center", mean = { 0.485, 0.456, 0.406 }, std = { 0.229, 0.224, 0.225 } },
    augment = { crop = "random", random_area = { 0.5, 1 }, mirror = true },
  },

  model = { type = "resnet18", weights = "timm/resnet18.a1_in1k" },
  optimizer = { type = "AdamW", lr = 1e-3 },
  schedule = "CosineAnnealingLR",
}
