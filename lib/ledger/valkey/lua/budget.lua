-- What a budget keeps beside its accounts: a record of its open holds, and an index of the keys in use.

-- Long enough for someone to find and count a dead replica's holds.
local RECORD_SLACK = 3600000
local MOST_TRIMMED_KEYS = 256

local RECORD, RECORD_LENGTH = '<BdI4I4', 17

-- Reads the budget's settings at a place in `words`: its algorithm, its three limits, and how many more follow.
local function load_budget(at, algorithm, setting, stored, index_key)
  local budget = {
    sequence, 0, 0, false,
    algorithm = algorithm, max_keys = words[at + 1], max_reservations = words[at + 2], lease_ms = words[at + 3],
    stored_setting = setting, kept_until = 0, keys = 0, reservations = 0, orphaned = 0
  }
  algorithm.configure(budget, at + 5, at + 4 + words[at + 4])

  local keys = redis.pcall('ZCOUNT', index_key, now + 1, '+inf')
  if type(keys) == 'table' and not keys.err:find('WRONGTYPE') then error(keys) end
  budget.is_foreign = type(keys) == 'table' or (stored and #stored < RECORD_LENGTH)
  if budget.is_foreign then return budget end
  budget.keys = keys
  if not stored then return budget end

  local format, kept_until, lease_count, setting_length, leases_at = decode(RECORD, stored)
  budget.is_foreign = format ~= FORMAT or #stored ~= RECORD_LENGTH + lease_count * LEASE_LENGTH + setting_length
  if budget.is_foreign then return budget end
  budget.kept_until, budget.stored_setting = kept_until, stored:sub(leases_at + lease_count * LEASE_LENGTH)

  load_leases(budget, stored, leases_at, lease_count)
  local reservations, others = budget[OWN_COUNT], budget[OTHER_LEASES]
  for i = others and #others or 0, 1, -1 do
    if others[i][EXPIRES] > now then
      reservations = reservations + others[i][COUNT]
    else
      budget.orphaned = budget.orphaned + table.remove(others, i)[COUNT]
    end
  end
  budget.reservations = reservations
  return budget
end

local function save_budget(budget, record_key, index_key)
  local kept_until, changes, needed_until = budget.kept_until, budget.index_changes, 0
  if budget.is_foreign or (kept_until == 0 and not changes) then return end
  for i = 1, changes and #changes or 0, 2 do
    if changes[i] > needed_until then needed_until = changes[i] end
  end
  local keep_until = needed_until > kept_until and needed_until + RECORD_SLACK or kept_until
  local leases, setting = encode_leases(budget, budget.lease_ms), budget.stored_setting
  local value = encode(RECORD, FORMAT, keep_until, #leases / LEASE_LENGTH, #setting) .. leases .. setting
  store(record_key, value, keep_until, kept_until)

  if not changes then return end
  local added = call('ZADD', index_key, unpack(changes))
  if added > 0 or keep_until > kept_until then call('PEXPIRE', index_key, ttl_until(max(now, keep_until))) end
  -- The index grows only here, so trimming here bounds it.
  local idle = added > 0 and call('ZCOUNT', index_key, '-inf', now) or 0
  if idle > 0 then call('ZREMRANGEBYRANK', index_key, 0, min(idle, MOST_TRIMMED_KEYS) - 1) end
end
