local fuzz = require("spec.robustness.fuzzer")

describe("random calls", function()
  it("neither crash, hang, leak nor break tide", function()
    local succeeded, report = fuzz(1, 2500)
    assert(succeeded, report)
    assert.matches("^%d+ calls from seeds 1 to", report)
  end)
end)
