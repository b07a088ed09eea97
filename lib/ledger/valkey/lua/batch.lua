-- Runs a batch: reads each key once, works in memory, then writes each key once.
-- KEYS: the session, the budgets' records, the accounts, the budgets' key indexes, the streams.
-- ARGV: the request, the channel for announcing room, the budgets' settings as text, the fields of usage records.
-- The request: its header, the budget of each account, the budgets' settings, the operations.
-- The reply: the status, the time, four figures a budget, the foreign accounts and a 0, the operations' replies.

-- Four hundred days.
local STREAM_TTL = '34560000000'

local stored_epoch, last_run, unconfirmed = load_session(values[1])
if stored_epoch ~= epoch or last_run ~= previous then return encode('<dd', OUT_OF_STEP, now) end

local at, before_accounts, before_indexes = HEADER_LENGTH + account_count + 1, 1 + budget_count, 1 + budget_count + account_count
local built = { false, false, false, false }
for i = 1, budget_count do
  local kind = words[at]
  built[kind] = built[kind] or algorithms[kind]()
  budgets[i] = load_budget(at, built[kind], ARGV[2 + i], values[1 + i], KEYS[before_indexes + i])
  if not budgets[i].mark then return encode('<dd', OUT_OF_STEP, now) end
  at = at + 5 + words[at + 4]
end
for place = 3, 2 + 4 * budget_count do reply[place], replied = 0, place end
for i = 1, account_count do
  local account = load_account(budgets[words[HEADER_LENGTH + i]], values[before_accounts + i])
  accounts[i] = account
  if not account then reply[replied + 1], replied, has_foreign_accounts = i, replied + 1, true end
end
reply[replied + 1], replied = 0, replied + 1

local operations = { admit, settle }
while at <= word_count do
  local code = words[at]
  if not operations[code] then operations = other_operations() end
  at = operations[code](at + 1)
end

for i = 1, budget_count do
  local budget, place = budgets[i], 4 * i - 1
  reply[place], reply[place + 1] = budget.mark, budget.keys
  reply[place + 2], reply[place + 3] = budget.reservations, budget.orphaned
end
local packed = encode('<' .. string.rep('d', replied), unpack(reply, 1, replied))

local replies = ''
if confirmed < previous then
  while unconfirmed <= #values[1] do
    local replied_to, length, start = decode(STORED_REPLY, values[1], unconfirmed)
    if replied_to > confirmed then break end
    unconfirmed = start + length
  end
  replies = values[1]:sub(unconfirmed)
end

-- First, because a server that is full or read-only refuses the first write of a script and no later one.
save_session(sequence, replies .. encode(STORED_REPLY, sequence, #packed) .. packed)
for i = 1, account_count do
  if accounts[i] then save_account(accounts[i], KEYS[before_accounts + i]) end
end
for i = 1, budget_count do save_budget(budgets[i], KEYS[1 + i], KEYS[before_indexes + i]) end
if not streams then return packed end
local before_fields = 2 + budget_count
for _, stream in pairs(streams) do
  for _, place in ipairs(stream) do
    local first, last = before_fields + words[place + 2], before_fields + words[place + 3]
    call('XADD', stream.key, 'MAXLEN', string.format('%d', words[place + 1]), '*', unpack(ARGV, first, last))
  end
  if #stream > 0 then call('PEXPIRE', stream.key, STREAM_TTL) end
end
return packed
