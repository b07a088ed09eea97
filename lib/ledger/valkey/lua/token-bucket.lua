-- The bucket is owed TAKEN, less the refill from SINCE on. The two start afresh only when it is full, so amounts
-- add as integers and rounding errors do not build up. No capacity is stored: it is free to change.
function ALGORITHMS.token_bucket()
  local bucket = {}
  local TAKEN, SINCE, RATE, SEEN = 1, 2, 3, 4

  local function owed(usage, time)
    return usage[TAKEN] - ((time - usage[SINCE]) * usage[RATE]) / 1000
  end

  local function change_rate(usage, rate, time)
    if rate ~= usage[RATE] then usage[TAKEN], usage[SINCE], usage[RATE] = max(0, owed(usage, time)), time, rate end
  end

  function bucket.mark_at()
    return 0
  end

  -- `changes` holds the time and the rate of each of this replica's recent configurations.
  function bucket.configure(budget, rate, changes)
    budget.mark, budget.rate, budget.changes = 0, rate, changes
  end

  function bucket.load(account, budget)
    local usage, changes = account.usage, budget.changes
    if usage[SEEN] == 0 then
      usage[SINCE], usage[RATE], usage[SEEN] = now, budget.rate, now
      return
    end
    -- A new primary's clock may be behind the old one's.
    if usage[SEEN] > now then usage[SINCE] = usage[SINCE] - (usage[SEEN] - now) end
    -- Time already past keeps the rate that it had.
    for i = 1, #changes do
      local time = changes[i][1]
      if usage[SEEN] <= time and time <= now then change_rate(usage, changes[i][2], time) end
    end
    change_rate(usage, budget.rate, now)
    usage[SEEN] = now
  end

  function bucket.count(account)
    local usage = account.usage
    local amount = owed(usage, now)
    if amount > 0 then return amount end
    usage[TAKEN], usage[SINCE] = 0, now
    return 0
  end

  function bucket.hold(account, amount)
    account.usage[TAKEN] = account.usage[TAKEN] + amount
  end

  -- A refund past full is cut off by the next `count`.
  function bucket.settle(account, _, _, estimate, actual)
    account.usage[TAKEN] = account.usage[TAKEN] + (actual - estimate)
  end

  function bucket.lapse() end

  function bucket.refund(account, _, _, amount)
    bucket.hold(account, -amount)
  end

  function bucket.set_used(account, _, used)
    account.usage[TAKEN], account.usage[SINCE] = used + account.held, now
  end

  function bucket.ms_until(account, _, level)
    local usage = account.usage
    if usage[TAKEN] <= level then return 0 end
    return max(0, ceil(((usage[TAKEN] - level) * 1000) / usage[RATE] - (now - usage[SINCE])))
  end

  return bucket
end
