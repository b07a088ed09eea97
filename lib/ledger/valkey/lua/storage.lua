-- Reading and writing the values that docs/stored-format.md describes.

local LONGEST_TTL = 100 * 365 * 86400000

local budget_settings, account_budgets, tickets, words = unpack(request, 9, 12)
local budget_count, account_count = #budget_settings, #account_budgets

-- The session, then the budget records, then the accounts.
local values = call('MGET', unpack(KEYS, 1, 1 + budget_count + account_count))

-- MGET gives nothing for a key of another type, and such a key must not be taken for an unused one.
local FOREIGN = ''
do
  local missing = {}
  for i = 2, #values do
    if not values[i] then missing[#missing + 1] = KEYS[i] end
  end
  if #missing > 0 and call('EXISTS', unpack(missing)) > 0 then
    for i = 2, #values do
      if not values[i] and call('EXISTS', KEYS[i]) == 1 then values[i] = FOREIGN end
    end
  end
end

local function is_ours(stored, least_length)
  return #stored >= least_length and stored:byte() == FORMAT
end

local function ttl_until(time)
  return integer(min(time - now, LONGEST_TTL) + ttl_margin)
end

-- Writes a value that is to last until `keep_until`, without shortening the life that it has.
local function store(key, value, keep_until, kept_until)
  if keep_until > kept_until then
    call('SET', key, value, 'PX', ttl_until(keep_until))
  else
    call('SET', key, value, 'KEEPTTL')
  end
end
