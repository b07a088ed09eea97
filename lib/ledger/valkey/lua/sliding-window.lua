-- Each sub-window leaves a whole window after its end. An open hold is in none of them, so it counts for as long
-- as it is open. The newest sub-window is in `usage`. The others that have usage are in `history`, oldest first,
-- each as its end and its amount; they stay packed, because most calls need none of them.
function ALGORITHMS.sliding_window()
  local window = {}
  local USED, NEWEST_END, NEWEST = 1, 2, 3
  local ENTRY, ENTRY_LENGTH = '<dd', 16

  -- Adds to an older sub-window or takes from it, though never below zero. Returns the change.
  local function change_older(account, ends, change)
    local history = account.history
    local before, after, amount = #history, #history + 1, 0
    while before > 0 do
      local entry_end, entry_amount = decode(ENTRY, history, before - ENTRY_LENGTH + 1)
      if entry_end < ends then break end
      before = before - ENTRY_LENGTH
      if entry_end == ends then amount = entry_amount else after = before + 1 end
    end
    change = max(change, -amount)
    local entry = amount + change > 0 and encode(ENTRY, ends, amount + change) or ''
    account.history = history:sub(1, before) .. entry .. history:sub(after)
    return change
  end

  local function add(account, ends, amount)
    local usage = account.usage
    usage[USED] = usage[USED] + amount
    if ends == usage[NEWEST_END] then
      usage[NEWEST] = usage[NEWEST] + amount
    elseif ends < usage[NEWEST_END] then
      change_older(account, ends, amount)
    else
      if usage[NEWEST] > 0 then change_older(account, usage[NEWEST_END], usage[NEWEST]) end
      usage[NEWEST_END], usage[NEWEST] = ends, amount
    end
  end

  function window.mark_at(budget, time)
    local width = ceil(budget.window_ms / 60)
    return time - time % width + width
  end

  function window.configure(budget, window_ms)
    budget.window_ms = window_ms
    budget.mark = window.mark_at(budget, now)
  end

  function window.set_used(account, budget, used)
    local usage = account.usage
    usage[USED], usage[NEWEST_END], usage[NEWEST], account.history = 0, 0, 0, ''
    if used > 0 then add(account, budget.mark, used) end
  end

  function window.load(account, budget)
    local usage, history, cutoff = account.usage, account.history, now - budget.window_ms
    if usage[NEWEST_END] <= cutoff then return window.set_used(account, budget, 0) end
    local at = 1
    while at < #history do
      local ends, amount = decode(ENTRY, history, at)
      if ends > cutoff then break end
      usage[USED], at = usage[USED] - amount, at + ENTRY_LENGTH
    end
    if at > 1 then account.history = history:sub(at) end
    -- A sub-window from before the window was shortened may reach far into the future. One that is ahead because
    -- the server's clock went back may have others ahead of the clock before it, and stays where it is.
    if usage[NEWEST_END] > budget.mark and (history == '' or decode(ENTRY, history, #history - ENTRY_LENGTH + 1) < budget.mark) then
      usage[NEWEST_END] = budget.mark
    end
  end

  function window.count(account)
    return account.usage[USED] + account.held
  end

  function window.settle(account, budget, mark, estimate, actual)
    local is_earlier = mark < budget.mark and mark > now - budget.window_ms
    local backdated = is_earlier and min(estimate, actual) or 0
    if backdated > 0 then add(account, mark, backdated) end
    if actual > backdated then add(account, budget.mark, actual - backdated) end
  end

  -- Nobody has vouched for the holds since `mark`, so that is when they start to age.
  function window.lapse(account, budget, mark, amount)
    if amount > 0 and mark > now - budget.window_ms then add(account, min(mark, budget.mark), amount) end
  end

  function window.refund(account, _, mark, amount)
    local usage = account.usage
    if mark == usage[NEWEST_END] then
      amount = min(amount, usage[NEWEST])
      usage[USED], usage[NEWEST] = usage[USED] - amount, usage[NEWEST] - amount
    else
      usage[USED] = usage[USED] + change_older(account, mark, -amount)
    end
  end

  function window.ms_until(account, budget, level)
    local usage = account.usage
    local excess = usage[USED] + account.held - level
    if excess <= 0 then return 0 end
    local ends = excess > usage[USED] and budget.mark or usage[NEWEST_END]
    if excess <= usage[USED] - usage[NEWEST] then
      for at = 1, #account.history, ENTRY_LENGTH do
        local entry_end, amount = decode(ENTRY, account.history, at)
        ends, excess = entry_end, excess - amount
        if excess <= 0 then break end
      end
    end
    return ends + budget.window_ms - now
  end

  return window
end
