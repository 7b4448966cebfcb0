local checks = require("spec.support.checks")
local tide = require("tide")
local types = tide.jit.types
local T = types.parse

describe("a type", function()
  it("has a kind and two printed forms, which both parse", function()
    for _, case in ipairs({
      { types.Tensor, "Tensor", "Tensor", "Tensor" },
      { types.UndefinedTensor, "UndefinedTensor", "UndefinedTensor", "UndefinedTensor" },
      { types.Number, "Number", "Scalar", "number" },
      { types.String, "String", "string", "str" },
      { types.DeviceObj, "DeviceObj", "Device", "Device" },
      { types.Optional(types.Int), "Optional", "int?", "Optional[int]" },
      { types.List(types.String), "List", "string[]", "List[str]" },
      { types.Future(types.Bool), "Future", "Future(bool)", "Future[bool]" },
      { types.Tuple({ types.Float, types.None }), "Tuple", "(float, None)", "Tuple[float, None]" },
      { types.Dict(types.String, types.Tensor), "Dict", "Dict[string, Tensor]", "Dict[str, Tensor]" },
      { types.Var("t"), "Var", "t", "t" },
    }) do
      local t = case[1]
      assert.same({ case[2], case[3], case[4] }, { t:kind(), t:str(), t:python_str() })
      assert.is_true(t == T(case[3]) and t == T(case[4]) and t == T(tostring(t)))
    end
  end)

  it("of a tensor shows as much as it knows", function()
    for text, t in pairs({
      ["Float(2, 3)"] = types.of(tide.ones(2, 3)),
      ["Float(3!, 2!)<1, 3>"] = types.of(tide.ones(2, 3).T),
      ["Long(2, 0)"] = types.of(tide.ones(2, 0, { dtype = "int64" })),
      ["Double()"] = types.CompleteTensor("float64", "cpu", {}),
      ["Half(*, *, device=cuda:1)"] = types.DimensionedTensor("float16", "cuda:1", 2),
      ["Bool(rank=0)"] = types.DimensionedTensor("bool", "cpu", 0),
    }) do
      assert.same({ text, "Tensor" }, { tostring(t), t:str() })
      assert.equal(t, T(text))
    end
    local t = T("Float(3!, 2!)<1, 3>")
    assert.same({ "float32", "cpu", 2, { 3, 2 }, { 1, 3 } },
      { t:scalar_type(), t:device(), t:dim(), t:sizes(), t:strides() })
    checks.fails(function() T("Float(*)"):sizes() end, "not CompleteTensor")
  end)

  it("is equal by structure, without requires_grad and variables' names", function()
    assert.is_true(types.of(tide.ones(2, { requires_grad = true })) == T("Float(2)") and T("a[]") == T("'other[]"))
    for _, other in ipairs({ "Float(3)", "Double(2)", "Float(2!)<2>", "Float(*)", "Tensor" }) do
      assert.is_false(T("Float(2)") == T(other))
    end
    assert.is_false(T("(a : int)") == T("(int)") or types.Int == tide.ones(1))
  end)

  it("is a subtype as in PyTorch", function()
    for _, pair in ipairs({
      { "Float(2)", "Float(*)" }, { "Float(*)", "Tensor" }, { "UndefinedTensor", "Tensor" }, { "int", "Scalar" },
      { "float", "Scalar?" }, { "int?", "Scalar?" }, { "(int, Float(2))", "(Scalar, Tensor)" },
      { "(a : int)", "(int)" }, { "Dict[int, int]", "Dict[int, Scalar]" }, { "int[]", "int[]?" },
    }) do
      assert(T(pair[1]):is_subtype_of(T(pair[2])) and not T(pair[2]):is_subtype_of(T(pair[1])), pair[1])
    end
    for _, pair in ipairs({
      { "bool", "Scalar" }, { "None", "int?" }, { "int[]", "Scalar[]" }, { "Future[int]", "Future[Scalar]" },
      { "Float(2)", "Float(*, *)" }, { "Float(2)", "Double(*)" }, { "Dict[int, int]", "Dict[int, int]?" },
      { "(a : int)", "(b : int)" }, { "(int)", "(int, int)" },
    }) do
      assert(not T(pair[1]):is_subtype_of(T(pair[2])), pair[1])
    end
  end)

  it("casts upwards only, dropping the detail", function()
    local t = T("Float(2, 3)")
    assert.is_true(t:cast("DimensionedTensor") == T("Float(*, *)") and t:expect("Tensor") == types.Tensor)
    assert.is_true(types.Tensor:cast("CompleteTensor") == nil and not types.Int:is_subclass("Number"))
    checks.fails(function() t:expect("List") end, "of the kind CompleteTensor, not List")
    checks.fails(function() t:cast("Lists") end, 'did you mean "List"')
  end)

  it("requires a gradient if any part may", function()
    assert.is_true(types.Tensor:requires_grad() and T("(int, Tensor[])"):requires_grad())
    assert.is_true(types.DimensionedTensor("float32", "cpu", 1, true):requires_grad())
    assert.is_false(types.DimensionedTensor("int64", "cpu", 1, true):requires_grad() or T("Float(2)[]"):requires_grad())
  end)

  it("gives and replaces its contents", function()
    local t = T("Dict[string, t[]]")
    assert.is_true(t:has_free_variables() and not T("int[]"):has_free_variables())
    assert.is_true(rawequal(t, t:with_contained(t:contained_types())))
    assert.equal(T("Dict[int, bool]"), t:with_contained({ types.Int, types.Bool }))
    assert.equal(T("(a : float)"), T("(a : int)"):with_contained({ types.Float }))
    checks.fails(function() t:with_contained({ types.Int }) end, "a list of 2 types")
    checks.fails(function() types.Int:create_with_contained({}) end, "contains no types")
    checks.fails(function() types.Dict(types.Tensor, types.Int) end, "int, float or string")
  end)

  it("binds variables when it is matched", function()
    local bindings = {}
    assert.is_true(types.match(T("t[]"), T("int[]"), bindings) and types.match(T("t?"), types.Int, bindings))
    assert.is_true(types.match(T("t?"), types.None, bindings) and bindings.t == types.Int)
    assert.is_false(types.match(T("t"), types.Float, bindings) or types.match(T("(u, u)"), T("(int, bool)")))
  end)

  it("is limited in depth and size", function()
    checks.fails(function() T("int" .. ("[]"):rep(100)) end, "more than 32 deep")
    checks.fails(function() T(("("):rep(100000)) end, "more than 32 deep")
    checks.fails(function()
      local t = types.Int
      for _ = 1, 20 do
        t = types.Tuple({ t, t })
      end
    end, "65536 parts")
  end)
end)
