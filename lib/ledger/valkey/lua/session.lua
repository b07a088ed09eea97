-- A session is one process's line of batches on one partition. Its record is what makes each run exactly once.

local FORMAT = 1
local SESSION, STORED_REPLY = '<Bdd', '<dI4'
-- Seven days.
local SESSION_TTL = '604800000'
local APPLIED, OUT_OF_STEP = 1, 0

local call, encode, decode = redis.call, struct.pack, struct.unpack
local min, max = math.min, math.max

-- The request and the reply are both plain rows of doubles.
local word_count = #ARGV[1] / 8
local words = { decode('<' .. string.rep('d', word_count), ARGV[1]) }
local HEADER_LENGTH = 9
local epoch, now, sequence, previous, confirmed, holder, ttl_margin, budget_count, account_count =
  unpack(words, 1, HEADER_LENGTH)

if now < 0 then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Returns the epoch, the last batch that ran, and where the replies start that its process may not have had.
local function load_session(stored)
  if not stored then return 0, 0, 1 end
  local _, stored_epoch, last_run, replies_at = decode(SESSION, stored)
  return stored_epoch, last_run, replies_at
end

local function save_session(last_run, replies)
  call('SET', KEYS[1], encode(SESSION, FORMAT, epoch, last_run) .. replies, 'PX', SESSION_TTL)
end

-- A request without a batch resumes the session.
if word_count < HEADER_LENGTH then
  -- A script is not rolled back, so a write that the ACL forbids must be found before a batch is half done.
  for _, command in ipairs({ { 'DEL' }, { 'PEXPIRE', 1 }, { 'ZADD', 1, 1 }, { 'ZREMRANGEBYRANK', 0, 0 } }) do
    if not redis.acl_check_cmd(command[1], KEYS[1], unpack(command, 2)) then
      return redis.error_reply('NOPERM this user may not run ' .. command[1])
    end
  end
  local stored = call('MGET', KEYS[1])[1]
  local stored_epoch, last_run, replies_at = load_session(stored)
  local replies = stored and stored:sub(replies_at) or ''
  if epoch >= stored_epoch then save_session(last_run, replies) end
  local answer, at = { encode('<ddd', APPLIED, now, last_run) }, 1
  while at <= #replies do answer[#answer + 1], at = select(2, decode(STORED_REPLY .. 'c0', replies, at)) end
  return answer
end
