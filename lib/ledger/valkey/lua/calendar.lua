-- A hold belongs to the period that took it. A later period sees only its overage.
function ALGORITHMS.calendar()
  local calendar = {}
  local USED, COUNTED_AT, SINCE = 1, 2, 3

  function calendar.mark_at(_, time)
    return time
  end

  -- Without a mark the batch is turned down, and comes again with periods around the time in that reply.
  function calendar.configure(budget, boundaries)
    for i = 1, #boundaries - 1 do
      if boundaries[i] <= now and now < boundaries[i + 1] then
        budget.mark, budget.starts, budget.ends = now, boundaries[i], boundaries[i + 1]
      end
    end
  end

  function calendar.load(account, budget)
    local usage = account.usage
    if usage[COUNTED_AT] < budget.starts then
      usage[USED], usage[COUNTED_AT], usage[SINCE] = 0, now, budget.starts
      for _, lease in ipairs(account.leases) do lease[AMOUNT] = 0 end
    else
      -- A new primary's clock may be behind the old one's, which must not start a period twice.
      usage[COUNTED_AT], usage[SINCE] = max(usage[COUNTED_AT], now), min(usage[SINCE], now)
    end
  end

  function calendar.count(account)
    return account.usage[USED] + account.held
  end

  function calendar.is_held(account, mark)
    return mark >= account.usage[SINCE]
  end

  function calendar.settle(account, _, mark, estimate, actual)
    local usage = account.usage
    usage[USED] = usage[USED] + (mark >= usage[SINCE] and actual or max(0, actual - estimate))
  end

  function calendar.lapse(account, _, _, amount)
    account.usage[USED] = account.usage[USED] + amount
  end

  function calendar.refund(account, _, mark, amount)
    local usage = account.usage
    if mark >= usage[SINCE] then usage[USED] = max(0, usage[USED] - amount) end
  end

  function calendar.set_used(account, _, used)
    account.usage[USED] = used
  end

  function calendar.ms_until(account, budget, level)
    return account.usage[USED] + account.held <= level and 0 or budget.ends - now
  end

  return calendar
end
