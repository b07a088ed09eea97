-- A session is one process's line of batches on one partition. Its record is what makes each run exactly once.

local FORMAT = 1
local SESSION, STORED_REPLY = '<Bdd', '<dI4c0'
local APPLIED, OUT_OF_STEP = 1, 0

local call, encode, decode = redis.call, struct.pack, struct.unpack
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local request = cjson.decode(ARGV[1])
local epoch, session_ttl, sequence, previous, confirmed, holder, now, ttl_margin = unpack(request, 1, 8)

if not now or now < 0 then
  local time = call('TIME')
  now = time[1] * 1000 + floor(time[2] / 1000)
end

-- Some servers write a large number with an exponent, which commands refuse.
local function integer(number)
  return string.format('%d', number)
end

-- Returns the epoch, the last batch that ran, and the replies that its process may not have had.
local function load_session(stored)
  if not stored then return 0, 0, '' end
  local _, stored_epoch, last_run, rest = decode(SESSION, stored)
  return stored_epoch, last_run, stored:sub(rest)
end

local function save_session(last_run, replies)
  call('SET', KEYS[1], encode(SESSION, FORMAT, epoch, last_run) .. replies, 'PX', integer(session_ttl))
end

-- A request without a batch resumes the session.
if not sequence then
  -- A script is not rolled back, so a write that the ACL forbids must be found before a batch is half done.
  for _, command in ipairs({ { 'DEL' }, { 'PEXPIRE', 1 }, { 'ZADD', 1, 1 }, { 'ZREMRANGEBYRANK', 0, 0 } }) do
    if not redis.acl_check_cmd(command[1], KEYS[1], unpack(command, 2)) then
      return redis.error_reply('NOPERM this user may not run ' .. command[1])
    end
  end
  local stored_epoch, last_run, replies = load_session(call('MGET', KEYS[1])[1])
  if epoch >= stored_epoch then save_session(last_run, replies) end
  local answer, at = { encode('<ddd', APPLIED, now, last_run) }, 1
  while at <= #replies do answer[#answer + 1], at = select(2, decode(STORED_REPLY, replies, at)) end
  return answer
end
