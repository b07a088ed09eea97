-- A hold belongs to the period that took it. A later period sees only its overage.
algorithms[CALENDAR] = function()
  local COUNTED_AT, SINCE = USAGE_2, USAGE_3

  local function mark_at(_, time)
    return time
  end

  -- Without a mark the batch is turned down, and comes again with periods around the time in that reply.
  local function configure(budget, first, last)
    for i = first, last - 1 do
      if words[i] <= now and now < words[i + 1] then
        budget.mark, budget.starts, budget.ends = now, words[i], words[i + 1]
      end
    end
  end

  local function load(account, budget)
    if account[COUNTED_AT] < budget.starts then
      account[USED], account[COUNTED_AT], account[SINCE] = 0, now, budget.starts
      account[OWN_AMOUNT] = 0
      for _, lease in ipairs(account[OTHER_LEASES] or {}) do lease[AMOUNT] = 0 end
    else
      -- A new primary's clock may be behind the old one's, which must not start a period twice.
      account[COUNTED_AT], account[SINCE] = max(account[COUNTED_AT], now), min(account[SINCE], now)
    end
  end

  local function is_held(account, mark)
    return mark >= account[SINCE]
  end

  local function settle(account, _, mark, estimate, actual)
    account[USED] = account[USED] + (mark >= account[SINCE] and actual or max(0, actual - estimate))
  end

  local function lapse(account, _, _, amount)
    account[USED] = account[USED] + amount
  end

  local function refund(account, _, mark, amount)
    if mark >= account[SINCE] then account[USED] = max(0, account[USED] - amount) end
  end

  local function set_used(account, _, used)
    account[USED] = used
  end

  local function ms_until(account, budget, level)
    return account[USED] + account[HELD] <= level and 0 or budget.ends - now
  end

  return {
    mark_at = mark_at, configure = configure, load = load, is_held = is_held, settle = settle,
    lapse = lapse, refund = refund, set_used = set_used, ms_until = ms_until
  }
end
