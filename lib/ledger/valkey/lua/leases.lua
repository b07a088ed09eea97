-- A lease stands for all the holds that one holder took in a span of its batches. So a key's size depends on
-- the number of replicas, and not on the number of calls in flight.

local HOLDER, FIRST, LAST, COUNT, AMOUNT, VOUCHED, EXPIRES = 1, 2, 3, 4, 5, 6, 7
local LAPSED = 0
local LEASE, LEASE_LENGTH = '<ddddddd', 56

local function decode_leases(stored, at, count)
  local leases = {}
  for i = 1, count do
    local lease_holder, first, last, holds, amount, vouched, expires = decode(LEASE, stored, at + (i - 1) * LEASE_LENGTH)
    leases[i] = { lease_holder, first, last, holds, amount, vouched, expires }
  end
  return leases
end

local function encode_leases(leases)
  local encoded = ''
  for i = 1, #leases do encoded = encoded .. encode(LEASE, unpack(leases[i])) end
  return encoded
end

local function renew(leases, lease_holder, lease_ms)
  for i = 1, #leases do
    local lease = leases[i]
    if lease[HOLDER] == lease_holder and lease[EXPIRES] ~= LAPSED then
      lease[VOUCHED], lease[EXPIRES] = now, now + lease_ms
    end
  end
end

local function add_hold(leases, amount, lease_ms)
  for i = #leases, 1, -1 do
    local lease = leases[i]
    if lease[HOLDER] == holder and lease[EXPIRES] ~= LAPSED then
      lease[LAST], lease[COUNT], lease[AMOUNT] = sequence, lease[COUNT] + 1, lease[AMOUNT] + amount
      return
    end
  end
  leases[#leases + 1] = { holder, sequence, sequence, 1, amount, now, now + lease_ms }
end

-- Returns the lease that had the hold, or nothing if the store does not know it.
local function remove_hold(leases, hold_holder, hold_sequence)
  for i = #leases, 1, -1 do
    local lease = leases[i]
    if lease[HOLDER] == hold_holder and lease[FIRST] <= hold_sequence and hold_sequence <= lease[LAST] then
      lease[COUNT] = lease[COUNT] - 1
      if lease[COUNT] == 0 then table.remove(leases, i) end
      return lease
    end
  end
end
