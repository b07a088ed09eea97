-- Reading and writing the values that docs/stored-format.md describes.

-- A hundred years.
local LONGEST_TTL = 3153600000000

-- The session, then the budget records, then the accounts.
local values = call('MGET', unpack(KEYS, 1, 1 + budget_count + account_count))

-- MGET gives nothing for a key of another type, and such a key must not be taken for an unused one.
local FOREIGN = ''
do
  local missing
  for i = 2, #values do
    if not values[i] then
      missing = missing or {}
      missing[#missing + 1] = KEYS[i]
    end
  end
  if missing and call('EXISTS', unpack(missing)) > 0 then
    for i = 2, #values do
      if not values[i] and call('EXISTS', KEYS[i]) == 1 then values[i] = FOREIGN end
    end
  end
end

-- As text, because some servers write a large number with an exponent, which commands refuse.
local function ttl_until(time)
  return string.format('%d', min(time - now, LONGEST_TTL) + ttl_margin)
end

-- Writes a value that is to last until `keep_until`, without shortening the life that it has.
local function store(key, value, keep_until, kept_until)
  if keep_until > kept_until then
    call('SET', key, value, 'PX', ttl_until(keep_until))
  else
    call('SET', key, value, 'KEEPTTL')
  end
end
