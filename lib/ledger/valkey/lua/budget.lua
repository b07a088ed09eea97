-- What a budget keeps beside its accounts: a record of its open holds, and an index of the keys in use.

-- Long enough for someone to find and count a dead replica's holds.
local RECORD_SLACK = 3600000
local MOST_TRIMMED_KEYS = 256

local BUDGET, BUDGET_LENGTH = '<BdI4I4', 17

local built = {}

local function load_budget(settings, stored, record_key, index_key)
  local kind, max_keys, max_reservations, lease_ms, setting = unpack(settings)
  built[kind] = built[kind] or ALGORITHMS[kind]()
  local budget = {
    algorithm = built[kind], setting = setting, max_keys = max_keys, max_reservations = max_reservations,
    lease_ms = lease_ms, record_key = record_key, index_key = index_key, is_foreign = false,
    stored_setting = setting, kept_until = 0, needed_until = 0, leases = {}, index_changes = {},
    keys = 0, reservations = 0, orphaned = 0
  }
  budget.algorithm.configure(budget, settings[6], settings[7])

  local keys = redis.pcall('ZCOUNT', index_key, now + 0.5, '+inf')
  if type(keys) == 'table' and not keys.err:find('WRONGTYPE') then error(keys) end
  budget.is_foreign = type(keys) == 'table' or (stored and not is_ours(stored, BUDGET_LENGTH))
  if budget.is_foreign then return budget end
  budget.keys = keys
  if not stored then return budget end

  local _, kept_until, lease_count, setting_length, at = decode(BUDGET, stored)
  budget.is_foreign = #stored ~= BUDGET_LENGTH + lease_count * LEASE_LENGTH + setting_length
  if budget.is_foreign then return budget end
  budget.kept_until, budget.stored_setting = kept_until, stored:sub(at + lease_count * LEASE_LENGTH)

  local leases = decode_leases(stored, at, lease_count)
  renew(leases, holder, lease_ms)
  for i = 1, #leases do
    local lease = leases[i]
    if lease[EXPIRES] > now then
      budget.leases[#budget.leases + 1] = lease
      budget.reservations = budget.reservations + lease[COUNT]
    else
      budget.orphaned = budget.orphaned + lease[COUNT]
    end
  end
  return budget
end

local function save_budget(budget)
  local kept_until, changes, index_key = budget.kept_until, budget.index_changes, budget.index_key
  if budget.is_foreign or max(kept_until, budget.needed_until) == 0 then return end
  local keep_until = budget.needed_until > kept_until and budget.needed_until + RECORD_SLACK or kept_until
  local leases, setting = budget.leases, budget.stored_setting
  local value = encode(BUDGET, FORMAT, keep_until, #leases, #setting) .. encode_leases(leases) .. setting
  store(budget.record_key, value, keep_until, kept_until)

  if #changes == 0 then return end
  local added = call('ZADD', index_key, unpack(changes))
  if added > 0 or keep_until > kept_until then call('PEXPIRE', index_key, ttl_until(max(now, keep_until))) end
  -- The index grows only here, so trimming here bounds it.
  local idle = added > 0 and call('ZCOUNT', index_key, '-inf', now) or 0
  if idle > 0 then call('ZREMRANGEBYRANK', index_key, 0, min(idle, MOST_TRIMMED_KEYS) - 1) end
end
