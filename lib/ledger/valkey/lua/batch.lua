-- Runs a batch: reads each key once, works in memory, then writes each key once.
-- KEYS: the session, the budgets' records, the accounts, the budgets' key indexes, the streams.
-- ARGV: the request, the channel for announcing room, the fields of usage records.

local STREAM_TTL = 400 * 86400000

local stored_epoch, last_run, replies = load_session(values[1])
if stored_epoch ~= epoch or last_run ~= previous then return encode('<dd', OUT_OF_STEP, now) end

for i, settings in ipairs(budget_settings) do
  budgets[i] = load_budget(settings, values[1 + i], KEYS[1 + i], KEYS[1 + budget_count + account_count + i])
  if not budgets[i].mark then return encode('<dd', OUT_OF_STEP, now) end
end
for i = 1, account_count do
  accounts[i] = load_account(budgets[account_budgets[i]], values[1 + budget_count + i])
end

local at, word_count = 1, #words
while at <= word_count do at = OPERATIONS[words[at]](at + 1) end

reply[1], reply[2] = APPLIED, now
for i, budget in ipairs(budgets) do
  local place = 4 * i - 1
  reply[place], reply[place + 1] = budget.mark, budget.keys
  reply[place + 2], reply[place + 3] = budget.reservations, budget.orphaned
end
local packed = encode('<' .. string.rep('d', replied), unpack(reply))

local unconfirmed = 1
while unconfirmed <= #replies do
  local replied_to, length, start = decode('<dI4', replies, unconfirmed)
  if replied_to > confirmed then break end
  unconfirmed = start + length
end

-- First, because a server that is full or read-only refuses the first write of a script and no later one.
save_session(sequence, replies:sub(unconfirmed) .. encode(STORED_REPLY, sequence, #packed, packed))
for i = 1, account_count do
  if accounts[i] then save_account(accounts[i], KEYS[1 + budget_count + i]) end
end
for _, budget in ipairs(budgets) do save_budget(budget) end
for _, stream in ipairs(streams) do
  for _, place in ipairs(stream) do
    call('XADD', stream.key, 'MAXLEN', integer(words[place + 1]), '*', unpack(ARGV, 2 + words[place + 2], 2 + words[place + 3]))
  end
  if #stream > 0 then call('PEXPIRE', stream.key, integer(STREAM_TTL)) end
end
return packed
