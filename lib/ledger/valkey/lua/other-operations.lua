-- The operations that most batches do without. A script makes its functions anew in every call, so these are
-- made only when one of them is asked for.

-- By their place in KEYS, each with the places in `words` of the records that it is to get.
local streams

local function other_operations()
  local function answer(value)
    replied = replied + 1
    reply[replied] = value
  end

  -- Makes an operation whose first argument is an account.
  local function on_account(argument_count, operate)
    return function(at)
      local account = accounts[words[at]]
      if account then operate(account, account[BUDGET], unpack(words, at + 1, at + argument_count)) end
      return at + 1 + argument_count
    end
  end

  -- Arguments: stream, its greatest length, the first and last of the record's fields. Written at the end.
  local function record(at)
    streams = streams or {}
    local stream = streams[words[at]]
    if not stream then
      local key = KEYS[1 + 2 * budget_count + account_count + words[at]]
      local kind = redis.pcall('TYPE', key).ok
      local is_writable = (kind == 'stream' or kind == 'none') and redis.acl_check_cmd('XADD', key, '*', 'name', 'value')
      stream = { key = key, is_writable = is_writable }
      streams[words[at]] = stream
    end
    if stream.is_writable then stream[#stream + 1] = at end
    answer(stream.is_writable and 1 or 0)
    return at + 4
  end

  -- Loading has renewed the lease of the batch's own holder. This is for one that the process had before.
  local function renew(account, budget, lease_holder)
    for _, others in ipairs({ account[OTHER_LEASES] or {}, budget[OTHER_LEASES] or {} }) do
      for _, lease in ipairs(others) do
        if lease[HOLDER] == lease_holder and lease[EXPIRES] ~= LAPSED then
          lease[VOUCHED], lease[EXPIRES] = now, now + budget.lease_ms
        end
      end
    end
  end

  local function read(account, budget, capacity)
    if account[OVERRIDE_UNTIL] > now then capacity = account[OVERRIDE] end
    answer(capacity)
    answer(capacity - account[COUNTED])
    answer(budget.algorithm.ms_until(account, budget, 0))
    answer(max(0, account[COUNTED] - account[HELD]))
    answer(account[HELD])
    answer(account[OVERRIDE_UNTIL] - now)
  end

  local function set_usage(account, budget, used)
    -- The estimates of lapsed leases were part of the usage that this replaces.
    local others = account[OTHER_LEASES] or {}
    for i = #others, 1, -1 do
      if others[i][EXPIRES] == LAPSED then table.remove(others, i) end
    end
    budget.algorithm.set_used(account, budget, used)
    account[HAS_ROOM] = true
    recount(account, budget, budget.algorithm)
  end

  local function set_override(account, _, capacity, duration)
    account[OVERRIDE], account[OVERRIDE_UNTIL], account[HAS_ROOM] = capacity, now + duration, true
  end

  local function watch(account, _, duration)
    account[WATCHED_UNTIL] = max(account[WATCHED_UNTIL], now + duration)
  end

  -- Takes back a charge.
  local function refund(account, budget, mark, amount)
    budget.algorithm.refund(account, budget, mark, amount)
    account[HAS_ROOM] = true
    recount(account, budget, budget.algorithm)
  end

  -- Replies whether the budget's accounts were written under another window, rate or period. Arguments: budget,
  -- and 1 if they have all been visited since.
  local function configure(at)
    local budget, setting = budgets[words[at]], ARGV[2 + words[at]]
    answer(budget.stored_setting ~= setting and 1 or 0)
    if words[at + 1] == 1 then budget.stored_setting = setting end
    return at + 2
  end

  return {
    admit, settle, record, on_account(1, renew), on_account(1, read), on_account(1, set_usage),
    on_account(2, set_override), on_account(1, watch), on_account(2, refund), configure
  }
end
