-- The bucket is owed TAKEN, less the refill from SINCE on. The two start afresh only when it is full, so amounts
-- add as integers and rounding errors do not build up. No capacity is stored: it is free to change.
algorithms[TOKEN_BUCKET] = function()
  local TAKEN, SINCE, RATE, SEEN = USED, USAGE_2, USAGE_3, USAGE_4

  local function owed(account, time)
    return account[TAKEN] - ((time - account[SINCE]) * account[RATE]) / 1000
  end

  local function change_rate(account, rate, time)
    account[TAKEN], account[SINCE], account[RATE] = max(0, owed(account, time)), time, rate
  end

  local function zero()
    return 0
  end

  -- The settings are the time and the rate of each of this replica's recent configurations, the present one last.
  local function configure(budget, first, last)
    budget.mark, budget.rate, budget.first_change, budget.last_change = 0, words[last], first, last - 1
  end

  local function load(account, budget)
    local seen, rate = account[SEEN], budget.rate
    account[SEEN] = now
    if seen == 0 then
      account[SINCE], account[RATE] = now, rate
      return
    end
    -- A new primary's clock may be behind the old one's.
    if seen > now then account[SINCE] = account[SINCE] - (seen - now) end
    -- Time already past keeps the rate that it had.
    for i = budget.first_change, budget.last_change, 2 do
      local time = words[i]
      if seen <= time and time <= now and words[i + 1] ~= account[RATE] then change_rate(account, words[i + 1], time) end
    end
    if rate ~= account[RATE] then change_rate(account, rate, now) end
  end

  local function count(account, taken)
    if taken then account[TAKEN] = account[TAKEN] + taken end
    local amount = owed(account, now)
    if amount > 0 then return amount end
    account[TAKEN], account[SINCE] = 0, now
    return 0
  end

  -- A refund past full is cut off by the next `count`.
  local function settle(account, _, _, estimate, actual)
    account[TAKEN] = account[TAKEN] + (actual - estimate)
  end

  local function refund(account, _, _, amount)
    account[TAKEN] = account[TAKEN] - amount
  end

  local function set_used(account, _, used)
    account[TAKEN], account[SINCE] = used + account[HELD], now
  end

  local function ms_until(account, _, level)
    local excess = account[TAKEN] - level
    if excess <= 0 then return 0 end
    local ms = (excess * 1000) / account[RATE] - (now - account[SINCE])
    return ms > 0 and math.ceil(ms) or 0
  end

  return {
    mark_at = zero, configure = configure, load = load, count = count, settle = settle,
    lapse = zero, refund = refund, set_used = set_used, ms_until = ms_until
  }
end
