-- Each operation takes the place of its first argument in `words`, adds to `reply`, and returns the place of the
-- next operation. On an account in a format that we do not know, it does and replies nothing.
-- These are the two that every request needs.

local budgets, accounts, reply = {}, {}, { APPLIED, now, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }
local replied, has_foreign_accounts = 2, false

local HARD, SOFT = 0, 1
local TAKE_ALL, TAKE_HARD = 2, 1
local EXHAUSTED, KEY_CAP, RESERVATION_CAP = 1, 2, 3
local UNKNOWN_WAIT = 1000

-- Returns the reason for which a hold is refused, its wait, and 1 if only open holds are in its way.
local function refusal(account, budget, capacity, amount)
  local level = capacity - amount
  if amount <= capacity - account[COUNTED] then
    if not account[IS_LIVE] and budget.keys >= budget.max_keys then return KEY_CAP, UNKNOWN_WAIT, 0 end
    return RESERVATION_CAP, UNKNOWN_WAIT, 1
  end
  if level < 0 then return EXHAUSTED, math.huge, 0 end
  local wait = budget.is_timeless and UNKNOWN_WAIT or max(1, budget.algorithm.ms_until(account, budget, level))
  return EXHAUSTED, wait, account[COUNTED] - account[HELD] <= level and 1 or 0
end

-- Arguments: whether the holds stay open, which may be taken, their number; then of each hold its account,
-- capacity, amount and enforcement.
local function admit(at)
  local words, accounts, reply, place = words, accounts, reply, replied
  local stays_open, scope, first = words[at] == 1, words[at + 1], at + 3
  local last = first + 4 * words[at + 2] - 4
  for i = first, has_foreign_accounts and last or 0, 4 do
    if not accounts[words[i]] then return last + 4 end
  end

  for i = first, last, 4 do
    local account, amount = accounts[words[i]], words[i + 2]
    local budget = account[BUDGET]
    if account[OVERRIDE_UNTIL] > now then words[i + 1] = account[OVERRIDE] end
    if amount < 1 then amount = 1 end
    if
      amount <= words[i + 1] - account[COUNTED]
      and (account[IS_LIVE] or budget.keys < budget.max_keys)
      and (budget.reservations < budget.max_reservations or not stays_open)
    then
      place = place + 1
      reply[place] = 0
    else
      reply[place + 1], reply[place + 2], reply[place + 3] = refusal(account, budget, words[i + 1], amount)
      local denies = words[i + 3] == HARD or (words[i + 3] == SOFT and reply[place + 1] ~= EXHAUSTED)
      scope, place = denies and 0 or min(scope, TAKE_HARD), place + 3
    end
  end

  for i = first, last, 4 do
    local account, capacity, amount = accounts[words[i]], words[i + 1], words[i + 2]
    local budget, counted = account[BUDGET], account[COUNTED]
    local algorithm = budget.algorithm
    if scope == TAKE_ALL or (scope == TAKE_HARD and words[i + 3] == HARD) then
      if stays_open then
        account[OWN_COUNT], account[OWN_AMOUNT] = account[OWN_COUNT] + 1, account[OWN_AMOUNT] + amount
        account[HOLDS], account[HELD] = account[HOLDS] + 1, account[HELD] + amount
        budget[OWN_COUNT], budget.reservations = budget[OWN_COUNT] + 1, budget.reservations + 1
      else
        algorithm.settle(account, budget, budget.mark, 0, amount)
      end
      recount(account, budget, algorithm, stays_open and amount)
      if stays_open or not budget.is_timeless then counted = counted + amount end
    end
    reply[place + 1] = capacity
    reply[place + 2] = capacity - counted
    reply[place + 3] = algorithm.ms_until(account, budget, 0)
    place = place + 3
  end
  replied = place
  return last + 4
end

-- Arguments: account; the holder, batch and mark of its ticket; estimate; real amount.
local function settle(at)
  local words = words
  local account, hold_holder, hold_sequence = accounts[words[at]], words[at + 1], words[at + 2]
  local budget = account and account[BUDGET] or budgets[words[HEADER_LENGTH + words[at]]]
  if remove_hold(budget, hold_holder, hold_sequence) then budget.reservations = budget.reservations - 1 end
  if not account then return at + 6 end

  local algorithm, mark, estimate, actual = budget.algorithm, words[at + 3], words[at + 4], words[at + 5]
  local lease = remove_hold(account, hold_holder, hold_sequence)
  local is_held = not algorithm.is_held or algorithm.is_held(account, mark)
  if not lease then
    algorithm.settle(account, budget, budget.mark, 0, actual)
  elseif lease == true or lease[EXPIRES] ~= LAPSED then
    local freed = is_held and estimate or 0
    if lease == true then account[OWN_AMOUNT] = account[OWN_AMOUNT] - freed else lease[AMOUNT] = lease[AMOUNT] - freed end
    account[HOLDS], account[HELD] = account[HOLDS] - 1, account[HELD] - freed
    algorithm.settle(account, budget, mark, estimate, actual)
  elseif actual > estimate then
    algorithm.settle(account, budget, budget.mark, 0, actual - estimate)
  elseif is_held then
    algorithm.refund(account, budget, algorithm.mark_at(budget, lease[VOUCHED]), estimate - actual)
  end
  account[HAS_ROOM] = true
  recount(account, budget, algorithm)
  return at + 6
end
