-- One key's share of a budget: its usage, the leases on its holds, and its override.

local DIGEST_LENGTH = 22
-- A lapsed lease is remembered so that a late settlement replaces its estimate and does not add to it.
local MOST_LAPSED_LEASES = 16

-- Returns what counts against the capacity, and keeps the budget's count of keys in step.
local function recount(account, budget)
  local counted = budget.algorithm.count(account)
  local is_live = counted > 0 or account.holds > 0
  if is_live ~= account.is_live then
    account.is_live, budget.keys = is_live, budget.keys + (is_live and 1 or -1)
  end
  return counted
end

local function count_holds(account, budget)
  local leases, algorithm, lapsed = account.leases, budget.algorithm, 0
  renew(leases, holder, budget.lease_ms)
  for i = #leases, 1, -1 do
    local lease = leases[i]
    if lease[EXPIRES] > now then
      account.holds, account.held = account.holds + lease[COUNT], account.held + lease[AMOUNT]
    else
      if lease[EXPIRES] ~= LAPSED then
        algorithm.lapse(account, budget, algorithm.mark_at(budget, lease[VOUCHED]), lease[AMOUNT])
        lease[EXPIRES], account.has_room = LAPSED, true
      end
      lapsed = lapsed + 1
      if lapsed > MOST_LAPSED_LEASES then table.remove(leases, i) end
    end
  end
end

-- Returns false for a value in a format that we do not know, which is then left as it is.
local function load_account(budget, stored, key)
  if budget.is_foreign then return false end
  local is_read, format, kept_until, idle_at, override, override_until, watched_until, leases, usage
  if stored then
    is_read, format, kept_until, idle_at, override, override_until, watched_until, leases, usage = pcall(decode, stored)
    if not is_read or format ~= FORMAT or type(usage) ~= 'table' then return false end
  else
    kept_until, idle_at, override, override_until, watched_until, leases, usage = 0, 0, 0, 0, 0, {}, {}
  end
  local account = {
    budget = budget, key = key, kept_until = kept_until, idle_at = idle_at, is_live = idle_at > now,
    override = override, override_until = override_until, watched_until = watched_until,
    leases = leases, usage = usage, holds = 0, held = 0
  }
  budget.algorithm.load(account, budget)
  if #leases > 0 then count_holds(account, budget) end
  recount(account, budget)
  return account
end

local function save_account(account)
  local budget, leases, kept_until = account.budget, account.leases, account.kept_until
  local idle_at = now + min(budget.algorithm.ms_until(account, budget, 0), LONGEST_TTL)
  for i = 1, #leases do
    if leases[i][EXPIRES] > idle_at then idle_at = leases[i][EXPIRES] end
  end
  if idle_at ~= account.idle_at and (idle_at > now or account.idle_at > now) then
    local changes = budget.index_changes
    changes[#changes + 1] = idle_at
    changes[#changes + 1] = account.key:sub(-DIGEST_LENGTH)
    if idle_at > budget.needed_until then budget.needed_until = idle_at end
  end

  local needed_until = max(idle_at, account.override_until, account.watched_until)
  if needed_until > now then
    local keep_until = max(needed_until, kept_until)
    local value = encode(
      FORMAT, keep_until, idle_at, account.override, account.override_until, account.watched_until, leases, account.usage
    )
    store(account.key, value, keep_until, kept_until)
  elseif kept_until > 0 then
    call('DEL', account.key)
  end
  -- Waiters try again by the clock too, so a user who may not publish loses only promptness.
  if account.has_room and account.watched_until > now then redis.pcall('PUBLISH', ARGV[2], account.key) end
end
