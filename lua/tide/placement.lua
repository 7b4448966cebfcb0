---`tide.placement(type, ranks)` and `tide.placement.all(type)`.
return require("tide.global.placement").public
