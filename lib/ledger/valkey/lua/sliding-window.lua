-- Usage is end, amount, end, amount, ... of the sub-windows that have any, oldest first. Each leaves a whole
-- window after its end. An open hold is in none of them, so it counts for as long as it is open.
function ALGORITHMS.sliding_window()
  local window = {}

  local function add(account, ends, amount)
    local usage = account.usage
    local i = #usage - 1
    while i > 0 and usage[i] > ends do i = i - 2 end
    if usage[i] == ends then
      usage[i + 1] = usage[i + 1] + amount
    else
      table.insert(usage, i + 2, ends)
      table.insert(usage, i + 3, amount)
    end
    account.used = account.used + amount
  end

  function window.mark_at(budget, time)
    local width = ceil(budget.window_ms / 60)
    return time - time % width + width
  end

  function window.configure(budget, window_ms)
    budget.window_ms = window_ms
    budget.mark = window.mark_at(budget, now)
  end

  function window.load(account, budget)
    local usage, cutoff, current = account.usage, now - budget.window_ms, budget.mark
    local used = 0
    if #usage == 0 or (usage[1] > cutoff and usage[#usage - 1] <= current) then
      for i = 2, #usage, 2 do used = used + usage[i] end
      account.used = used
      return
    end
    account.usage, account.used = {}, 0
    for i = 1, #usage, 2 do
      -- A sub-window from before the window was shortened may reach far into the future.
      if usage[i] > cutoff then add(account, min(usage[i], current), usage[i + 1]) end
    end
  end

  function window.count(account)
    return account.used + account.held
  end

  function window.settle(account, budget, mark, estimate, actual)
    local is_earlier = mark < budget.mark and mark > now - budget.window_ms
    local backdated = is_earlier and min(estimate, actual) or 0
    if backdated > 0 then add(account, mark, backdated) end
    if actual > backdated then add(account, budget.mark, actual - backdated) end
  end

  -- Nobody has vouched for the hold since `mark`, so that is when it starts to age.
  function window.lapse(account, budget, mark, amount)
    if amount > 0 and mark > now - budget.window_ms then add(account, min(mark, budget.mark), amount) end
  end

  function window.refund(account, _, mark, amount)
    local usage = account.usage
    for i = 1, #usage, 2 do
      if usage[i] == mark then
        amount = min(amount, usage[i + 1])
        usage[i + 1], account.used = usage[i + 1] - amount, account.used - amount
        if usage[i + 1] == 0 then
          table.remove(usage, i)
          table.remove(usage, i)
        end
        return
      end
    end
  end

  function window.set_used(account, budget, used)
    account.usage, account.used = {}, 0
    if used > 0 then add(account, budget.mark, used) end
  end

  function window.ms_until(account, budget, level)
    local usage, used = account.usage, account.used
    local excess = used + account.held - level
    if excess <= 0 then return 0 end
    local ends = budget.mark
    if excess == used then
      ends = usage[#usage - 1]
    elseif excess < used then
      for i = 1, #usage, 2 do
        ends, excess = usage[i], excess - usage[i + 1]
        if excess <= 0 then break end
      end
    end
    return ends + budget.window_ms - now
  end

  return window
end
