std = "lua54"
max_line_length = 120

files["spec/**/*_spec.lua"] = { std = "+busted" }
files["spec/pretrained"] = { std = "+busted" }
-- Declarations for editors: their functions have parameters but no bodies.
files["lua/types"] = { unused_args = false, ignore = { "241" } }
-- An annotation cannot be wrapped.
files["lua"] = { max_comment_line_length = 160 }
