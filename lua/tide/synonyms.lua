---PyTorch's second names for ops: the very same function, in-place twin included.
return {
  absolute = "abs", clip = "clamp", divide = "div", fix = "trunc", multiply = "mul", negative = "neg", sgn = "sign",
  subtract = "sub", true_divide = "div", greater = "gt", greater_equal = "ge", less = "lt", less_equal = "le",
  not_equal = "ne", arccos = "acos", arccosh = "acosh", arcsin = "asin", arcsinh = "asinh", arctan = "atan",
  arctan2 = "atan2", arctanh = "atanh", broadcast_to = "expand", concat = "cat", moveaxis = "movedim",
  row_stack = "vstack", swapdims = "transpose",
}
