-- Only open holds count: there is no usage, and time changes nothing.
algorithms[CONCURRENCY] = function()
  local function nothing()
    return 0
  end

  return {
    configure = function(budget)
      budget.mark, budget.is_timeless = 0, true
    end,
    load = nothing,
    settle = nothing,
    lapse = nothing,
    refund = nothing,
    mark_at = nothing,
    set_used = nothing,
    ms_until = nothing
  }
end
