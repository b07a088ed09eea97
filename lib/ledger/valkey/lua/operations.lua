-- Each operation takes the place of its first argument in `words`, adds to `reply`, and returns the place of the
-- next operation. The first thing that it replies is whether its keys were in a format that we know.

local budgets, accounts, streams = {}, {}, {}
-- Room is left for the status, the time and four figures a budget.
local reply, replied = {}, 2 + 4 * budget_count
for i = 1, replied do reply[i] = 0 end

local HARD, SOFT = 0, 1
local TAKE_ALL, TAKE_HARD = 2, 1
local EXHAUSTED, KEY_CAP, RESERVATION_CAP = 1, 2, 3
local UNKNOWN_WAIT = 1000

local function answer(value)
  replied = replied + 1
  reply[replied] = value
end

local function account_at(at)
  local account = accounts[words[at]]
  replied = replied + 1
  reply[replied] = account and 1 or 0
  return account, account and account.budget
end

-- Replies with the reason for which a hold is refused, and its wait. Returns the reason.
local function refuse(account, budget, capacity, amount)
  local reason, wait, only_holds = RESERVATION_CAP, UNKNOWN_WAIT, true
  if amount > capacity - account.counted then
    local level = capacity - amount
    reason, only_holds = EXHAUSTED, level >= 0 and account.counted - account.held <= level
    if level < 0 then
      wait = math.huge
    elseif not budget.is_timeless then
      wait = max(1, budget.algorithm.ms_until(account, budget, level))
    end
  elseif not account.is_live and budget.keys >= budget.max_keys then
    reason, only_holds = KEY_CAP, false
  end
  answer(reason)
  answer(wait)
  answer(only_holds and 1 or 0)
  return reason
end

local function take(account, budget, amount, stays_open)
  local algorithm = budget.algorithm
  if stays_open then
    add_hold(account.leases, amount, budget.lease_ms)
    add_hold(budget.leases, 0, budget.lease_ms)
    account.holds, account.held, budget.reservations = account.holds + 1, account.held + amount, budget.reservations + 1
    if algorithm.hold then algorithm.hold(account, amount) end
  else
    algorithm.settle(account, budget, budget.mark, 0, amount)
  end
  recount(account, budget)
end

local function answer_standing(account, budget, capacity, counted)
  reply[replied + 1], reply[replied + 2] = capacity, capacity - counted
  reply[replied + 3] = budget.algorithm.ms_until(account, budget, 0)
  replied = replied + 3
end

-- Arguments: whether the holds stay open, which may be taken, their number; then of each hold its account,
-- capacity, amount and enforcement.
local function admit(at)
  local stays_open, scope, first = words[at] == 1, words[at + 1], at + 3
  local after = first + 4 * words[at + 2]
  for i = first, after - 1, 4 do
    if not accounts[words[i]] then
      answer(0)
      return after
    end
  end
  replied = replied + 1
  reply[replied] = 1
  for i = first, after - 1, 4 do
    local account, amount, enforcement = accounts[words[i]], words[i + 2], words[i + 3]
    local budget = account.budget
    if account.override_until > now then words[i + 1] = account.override end
    if amount < 1 then amount = 1 end
    if
      amount <= words[i + 1] - account.counted
      and (account.is_live or budget.keys < budget.max_keys)
      and (budget.reservations < budget.max_reservations or not stays_open)
    then
      replied = replied + 1
      reply[replied] = 0
    else
      local reason = refuse(account, budget, words[i + 1], amount)
      local denies = enforcement == HARD or (enforcement == SOFT and reason ~= EXHAUSTED)
      scope = denies and 0 or min(scope, TAKE_HARD)
    end
  end
  for i = first, after - 1, 4 do
    local account, amount = accounts[words[i]], words[i + 2]
    local budget, counted = account.budget, account.counted
    if scope == TAKE_ALL or (scope == TAKE_HARD and words[i + 3] == HARD) then
      take(account, budget, amount, stays_open)
      if stays_open or not budget.is_timeless then counted = counted + amount end
    end
    answer_standing(account, budget, words[i + 1], counted)
  end
  return after
end

-- Arguments: account, ticket, estimate, real amount.
local function settle(at)
  local account = account_at(at)
  local budget, ticket = budgets[account_budgets[words[at]]], tickets[words[at + 1]]
  if remove_hold(budget.leases, ticket[1], ticket[2]) then budget.reservations = budget.reservations - 1 end
  if not account then return at + 4 end

  local algorithm, mark, estimate, actual = budget.algorithm, ticket[3], words[at + 2], words[at + 3]
  local lease = remove_hold(account.leases, ticket[1], ticket[2])
  local is_held = not algorithm.is_held or algorithm.is_held(account, mark)
  if not lease then
    algorithm.settle(account, budget, budget.mark, 0, actual)
  elseif lease[EXPIRES] ~= LAPSED then
    if is_held then lease[AMOUNT], account.held = lease[AMOUNT] - estimate, account.held - estimate end
    account.holds = account.holds - 1
    algorithm.settle(account, budget, mark, estimate, actual)
  elseif actual > estimate then
    algorithm.settle(account, budget, budget.mark, 0, actual - estimate)
  elseif is_held then
    algorithm.refund(account, budget, algorithm.mark_at(budget, lease[VOUCHED]), estimate - actual)
  end
  account.has_room = true
  recount(account, budget)
  return at + 4
end

-- Takes back a charge. Arguments: account, ticket, amount.
local function refund(at)
  local account, budget = account_at(at)
  if account then
    budget.algorithm.refund(account, budget, tickets[words[at + 1]][3], words[at + 2])
    account.has_room = true
    recount(account, budget)
  end
  return at + 3
end

-- Arguments: stream, its greatest length, the first and last of the record's fields in ARGV. Written at the end.
local function record(at)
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

-- Arguments: account, holder.
local function renew_holds(at)
  local account, budget = account_at(at)
  if account then
    renew(account.leases, words[at + 1], budget.lease_ms)
    renew(budget.leases, words[at + 1], budget.lease_ms)
  end
  return at + 2
end

-- Arguments: account, capacity.
local function read(at)
  local account, budget = account_at(at)
  if account then
    answer_standing(account, budget, account.override_until > now and account.override or words[at + 1], account.counted)
    answer(max(0, account.counted - account.held))
    answer(account.held)
    answer(account.override_until - now)
  end
  return at + 2
end

-- Arguments: account, usage.
local function set_usage(at)
  local account, budget = account_at(at)
  if account then
    -- The estimates of lapsed leases were part of the usage that this replaces.
    for i = #account.leases, 1, -1 do
      if account.leases[i][EXPIRES] == LAPSED then table.remove(account.leases, i) end
    end
    budget.algorithm.set_used(account, budget, words[at + 1])
    account.has_room = true
    recount(account, budget)
  end
  return at + 2
end

-- Arguments: account, capacity, for how long.
local function set_override(at)
  local account = account_at(at)
  if account then account.override, account.override_until, account.has_room = words[at + 1], now + words[at + 2], true end
  return at + 3
end

-- Arguments: account, for how long.
local function watch(at)
  local account = account_at(at)
  if account then account.watched_until = max(account.watched_until, now + words[at + 1]) end
  return at + 2
end

-- Replies whether the budget's accounts were written under another window, rate or period. Argument: budget.
local function configure(at)
  local budget = budgets[words[at]]
  answer(budget.stored_setting ~= budget.setting and 1 or 0)
  budget.stored_setting = budget.setting
  return at + 1
end

local OPERATIONS = { admit, settle, record, renew_holds, read, set_usage, set_override, watch, refund, configure }
