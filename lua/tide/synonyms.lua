---PyTorch's second names for ops that are the very same function, in-place twins included.
return {
  absolute = "abs", clip = "clamp", divide = "div", fix = "trunc", multiply = "mul", negative = "neg", sgn = "sign",
  subtract = "sub", true_divide = "div", greater = "gt", greater_equal = "ge", less = "lt", less_equal = "le",
  not_equal = "ne", arccos = "acos", arccosh = "acosh", arcsin = "asin", arcsinh = "asinh", arctan = "atan",
  arctan2 = "atan2", arctanh = "atanh",
}
