-- Each sub-window leaves a whole window after its end. An open hold is in none of them, so it counts for as long
-- as it is open. The newest sub-window has two slots. The others that have usage are in HISTORY, oldest first,
-- each as its end and its amount; they stay packed, because most calls need none of them.
algorithms[SLIDING_WINDOW] = function()
  local NEWEST_END, NEWEST = USAGE_2, USAGE_3
  local ENTRY, ENTRY_LENGTH = '<dd', 16

  -- Adds to an older sub-window or takes from it, though never below zero. Returns the change.
  local function change_older(account, ends, change)
    local history = account[HISTORY]
    local before, after, amount = #history, #history + 1, 0
    while before > 0 do
      local entry_end, entry_amount = decode(ENTRY, history, before - ENTRY_LENGTH + 1)
      if entry_end < ends then break end
      before = before - ENTRY_LENGTH
      if entry_end == ends then amount = entry_amount else after = before + 1 end
    end
    change = max(change, -amount)
    local entry = amount + change > 0 and encode(ENTRY, ends, amount + change) or ''
    account[HISTORY] = history:sub(1, before) .. entry .. history:sub(after)
    return change
  end

  local function add(account, ends, amount)
    account[USED] = account[USED] + amount
    if ends == account[NEWEST_END] then
      account[NEWEST] = account[NEWEST] + amount
    elseif ends < account[NEWEST_END] then
      change_older(account, ends, amount)
    else
      if account[NEWEST] > 0 then change_older(account, account[NEWEST_END], account[NEWEST]) end
      account[NEWEST_END], account[NEWEST] = ends, amount
    end
  end

  local function mark_at(budget, time)
    local width = math.ceil(budget.window_ms / 60)
    return time - time % width + width
  end

  local function configure(budget, first)
    budget.window_ms = words[first]
    budget.mark = mark_at(budget, now)
  end

  local function set_used(account, budget, used)
    account[USED], account[NEWEST_END], account[NEWEST], account[HISTORY] = 0, 0, 0, ''
    if used > 0 then add(account, budget.mark, used) end
  end

  local function load(account, budget)
    local history, cutoff = account[HISTORY], now - budget.window_ms
    if account[NEWEST_END] <= cutoff then return set_used(account, budget, 0) end
    local at = 1
    while at < #history do
      local ends, amount = decode(ENTRY, history, at)
      if ends > cutoff then break end
      account[USED], at = account[USED] - amount, at + ENTRY_LENGTH
    end
    if at > 1 then account[HISTORY] = history:sub(at) end
    -- A sub-window from before the window was shortened may reach far into the future. One that is ahead because
    -- the server's clock went back may have others ahead of the clock before it, and stays where it is.
    if account[NEWEST_END] > budget.mark and (history == '' or decode(ENTRY, history, #history - ENTRY_LENGTH + 1) < budget.mark) then
      account[NEWEST_END] = budget.mark
    end
  end

  local function settle(account, budget, mark, estimate, actual)
    local current = budget.mark
    local backdated = mark < current and mark > now - budget.window_ms and min(estimate, actual) or 0
    if backdated > 0 then add(account, mark, backdated) end
    if actual > backdated then add(account, current, actual - backdated) end
  end

  -- Nobody has vouched for the holds since `mark`, so that is when they start to age.
  local function lapse(account, budget, mark, amount)
    if amount > 0 and mark > now - budget.window_ms then add(account, min(mark, budget.mark), amount) end
  end

  local function refund(account, _, mark, amount)
    if mark == account[NEWEST_END] then
      amount = min(amount, account[NEWEST])
      account[USED], account[NEWEST] = account[USED] - amount, account[NEWEST] - amount
    else
      account[USED] = account[USED] + change_older(account, mark, -amount)
    end
  end

  local function ms_until(account, budget, level)
    local used = account[USED]
    local excess = used + account[HELD] - level
    if excess <= 0 then return 0 end
    local ends = excess > used and budget.mark or account[NEWEST_END]
    if excess <= used - account[NEWEST] then
      for at = 1, #account[HISTORY], ENTRY_LENGTH do
        local entry_end, amount = decode(ENTRY, account[HISTORY], at)
        ends, excess = entry_end, excess - amount
        if excess <= 0 then break end
      end
    end
    return ends + budget.window_ms - now
  end

  return {
    mark_at = mark_at, configure = configure, set_used = set_used, load = load, settle = settle,
    lapse = lapse, refund = refund, ms_until = ms_until
  }
end
