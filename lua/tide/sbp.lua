---`split(dim)`, `broadcast` and `partial_sum`.
return require("tide.global.sbp").public
