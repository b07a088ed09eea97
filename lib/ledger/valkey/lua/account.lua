-- One key's share of a budget: its usage, the leases on its holds, and its override.

local ACCOUNT, ACCOUNT_LENGTH = '<BdddddddddI4I4', 81
local WHOLE_ACCOUNT = ACCOUNT .. 'c0c0'
local DIGEST_LENGTH = 22
-- A lapsed lease is remembered so that a late settlement replaces its estimate and does not add to it.
local MOST_LAPSED_LEASES = 16

-- Follows every change: works out what counts against the capacity, and keeps the budget's count of keys in step.
local function recount(account, budget)
  local counted = budget.algorithm.count(account)
  local is_live = counted > 0 or account.holds > 0
  if is_live ~= account.is_live then
    account.is_live, budget.keys = is_live, budget.keys + (is_live and 1 or -1)
  end
  account.counted = counted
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

local UNUSED = encode(ACCOUNT, FORMAT, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)

-- Returns false for a value in a format that we do not know, which is then left as it is.
local function load_account(budget, stored)
  stored = stored or UNUSED
  if budget.is_foreign or not is_ours(stored, ACCOUNT_LENGTH) then return false end
  local _, kept_until, idle_at, override, override_until, watched_until, a, b, c, d, lease_count, history_length, at =
    decode(ACCOUNT, stored)
  if #stored ~= ACCOUNT_LENGTH + lease_count * LEASE_LENGTH + history_length then return false end
  local account = {
    budget = budget, kept_until = kept_until, idle_at = idle_at, is_live = idle_at > now, has_room = false,
    override = override, override_until = override_until, watched_until = watched_until,
    usage = { a, b, c, d }, history = history_length > 0 and stored:sub(-history_length) or '',
    leases = decode_leases(stored, at, lease_count), holds = 0, held = 0, counted = 0
  }
  budget.algorithm.load(account, budget)
  if lease_count > 0 then count_holds(account, budget) end
  recount(account, budget)
  return account
end

local function save_account(account, key)
  local budget, leases, usage, kept_until = account.budget, account.leases, account.usage, account.kept_until
  local leased_until = 0
  for i = 1, #leases do leased_until = max(leased_until, leases[i][EXPIRES]) end
  local idle_at = max(leased_until, now + min(budget.algorithm.ms_until(account, budget, 0), LONGEST_TTL))

  -- While a hold is open the index need only outlast its lease, since the settlement comes this way again.
  local indexed_until = account.idle_at
  local is_covered = leased_until > now and indexed_until >= leased_until
  if idle_at ~= indexed_until and not is_covered and (idle_at > now or indexed_until > now) then
    local changes = budget.index_changes
    changes[#changes + 1] = idle_at
    changes[#changes + 1] = key:sub(-DIGEST_LENGTH)
    indexed_until, budget.needed_until = idle_at, max(budget.needed_until, idle_at)
  end

  local needed_until = max(idle_at, account.override_until, account.watched_until)
  if needed_until > now then
    -- A little slack spares most writes a new expiry.
    local keep_until = needed_until > kept_until and needed_until + floor((needed_until - now) / 16) or kept_until
    local value = encode(
      WHOLE_ACCOUNT, FORMAT, keep_until, indexed_until, account.override, account.override_until, account.watched_until,
      usage[1], usage[2], usage[3], usage[4], #leases, #account.history, encode_leases(leases), account.history
    )
    store(key, value, keep_until, kept_until)
  elseif kept_until > 0 then
    call('DEL', key)
  end
  -- Waiters try again by the clock too, so a user who may not publish loses only promptness.
  if account.has_room and account.watched_until > now then redis.pcall('PUBLISH', ARGV[2], key) end
end
