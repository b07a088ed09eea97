-- One key's share of a budget: its usage, the leases on its holds, and its override.

local ACCOUNT, ACCOUNT_LENGTH = '<BdddddddddI4I4', 81
local DIGEST_LENGTH = 22
-- A lapsed lease is remembered so that a late settlement replaces its estimate and does not add to it.
local MOST_LAPSED_LEASES = 16

-- Follows every change: works out what counts against the capacity, and keeps the budget's count of keys in step.
-- `taken` is the amount of a hold that has just been added.
local function recount(account, budget, algorithm, taken)
  local count = algorithm.count
  local counted = count and count(account, taken) or account[USED] + account[HELD]
  local is_live = counted > 0 or account[HOLDS] > 0
  if is_live ~= account[IS_LIVE] then
    account[IS_LIVE], budget.keys = is_live, budget.keys + (is_live and 1 or -1)
  end
  account[COUNTED] = counted
end

-- Returns false for a value in a format that we do not know, which is then left as it is.
local function load_account(budget, stored)
  stored = stored or encode(ACCOUNT, FORMAT, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
  local length, algorithm = #stored, budget.algorithm
  if budget.is_foreign or length < ACCOUNT_LENGTH then return false end
  local format, kept_until, idle_at, override, override_until, watched_until, a, b, c, d, lease_count, history_length, at =
    decode(ACCOUNT, stored)
  if format ~= FORMAT or length ~= ACCOUNT_LENGTH + lease_count * LEASE_LENGTH + history_length then return false end
  local account = {
    sequence, 0, 0, false,
    budget, kept_until, idle_at, override, override_until, watched_until,
    a, b, c, d, history_length > 0 and stored:sub(-history_length) or '',
    0, 0, 0, idle_at > now, false
  }
  if lease_count > 0 then load_leases(account, stored, at, lease_count) end
  algorithm.load(account, budget)

  local holds, held, others, lapsed = account[OWN_COUNT], account[OWN_AMOUNT], account[OTHER_LEASES], 0
  for i = others and #others or 0, 1, -1 do
    local lease = others[i]
    if lease[EXPIRES] > now then
      holds, held = holds + lease[COUNT], held + lease[AMOUNT]
    else
      if lease[EXPIRES] ~= LAPSED then
        algorithm.lapse(account, budget, algorithm.mark_at(budget, lease[VOUCHED]), lease[AMOUNT])
        lease[EXPIRES], account[HAS_ROOM] = LAPSED, true
      end
      lapsed = lapsed + 1
      if lapsed > MOST_LAPSED_LEASES then table.remove(others, i) end
    end
  end
  account[HOLDS], account[HELD] = holds, held
  recount(account, budget, algorithm)
  return account
end

-- Comparisons stand in for `min` and `max` here, where a call for each key would show.
local function save_account(account, key)
  local budget, kept_until, indexed_until = account[BUDGET], account[KEPT_UNTIL], account[INDEXED_UNTIL]
  local leases, leased_until = encode_leases(account, budget.lease_ms)
  local used_for = budget.algorithm.ms_until(account, budget, 0)
  local idle_at = now + (used_for < LONGEST_TTL and used_for or LONGEST_TTL)
  if leased_until > idle_at then idle_at = leased_until end

  -- While a hold is open the index need only outlast its lease, since the settlement comes this way again.
  local is_covered = leased_until > now and indexed_until >= leased_until
  if idle_at ~= indexed_until and not is_covered and (idle_at > now or indexed_until > now) then
    local changes = budget.index_changes or {}
    local count = #changes
    budget.index_changes, changes[count + 1] = changes, idle_at
    changes[count + 2], indexed_until = key:sub(-DIGEST_LENGTH), idle_at
  end

  local needed_until, override_until, watched_until = idle_at, account[OVERRIDE_UNTIL], account[WATCHED_UNTIL]
  if override_until > needed_until then needed_until = override_until end
  if watched_until > needed_until then needed_until = watched_until end
  if needed_until > now then
    -- A little slack spares most writes a new expiry.
    local keep_until = needed_until > kept_until and needed_until + math.floor((needed_until - now) / 16) or kept_until
    local history = account[HISTORY]
    local header = encode(
      ACCOUNT, FORMAT, keep_until, indexed_until, account[OVERRIDE], override_until, watched_until,
      account[USED], account[USAGE_2], account[USAGE_3], account[USAGE_4], #leases / LEASE_LENGTH, #history
    )
    store(key, header .. leases .. history, keep_until, kept_until)
  elseif kept_until > 0 then
    call('DEL', key)
  end
  -- Waiters try again by the clock too, so a user who may not publish loses only promptness.
  if watched_until > now and account[HAS_ROOM] then redis.pcall('PUBLISH', ARGV[2], key) end
end
