-- A lease stands for all the holds that one holder took in a span of its batches. So a key's size depends on
-- the number of replicas, and not on the number of calls in flight.

local HOLDER, FIRST, LAST, COUNT, AMOUNT, VOUCHED, EXPIRES = 1, 2, 3, 4, 5, 6, 7
local LAPSED = 0
local LEASE, LEASE_LENGTH = '<ddddddd', 56

-- Accounts and budgets both start with these slots. The live lease of this batch's holder needs no table, and
-- every batch renews it. OTHER_LEASES is a list of the rest, or false.
local OWN_FIRST, OWN_COUNT, OWN_AMOUNT, OTHER_LEASES = 1, 2, 3, 4

local function load_leases(owner, stored, start, count)
  for at = start, start + (count - 1) * LEASE_LENGTH, LEASE_LENGTH do
    local lease_holder, first, last, holds, amount, vouched, expires = decode(LEASE, stored, at)
    if lease_holder == holder and expires ~= LAPSED then
      owner[OWN_FIRST], owner[OWN_COUNT], owner[OWN_AMOUNT] = first, holds, amount
    else
      local others = owner[OTHER_LEASES] or {}
      owner[OTHER_LEASES], others[#others + 1] = others, { lease_holder, first, last, holds, amount, vouched, expires }
    end
  end
end

-- Also returns when the last of them runs out.
local function encode_leases(owner, lease_ms)
  local encoded, leased_until, others = '', 0, owner[OTHER_LEASES]
  if owner[OWN_COUNT] > 0 then
    leased_until = now + lease_ms
    encoded = encode(LEASE, holder, owner[OWN_FIRST], sequence, owner[OWN_COUNT], owner[OWN_AMOUNT], now, leased_until)
  end
  for i = others and #others or 0, 1, -1 do
    encoded, leased_until = encode(LEASE, unpack(others[i])) .. encoded, max(leased_until, others[i][EXPIRES])
  end
  return encoded, leased_until
end

-- Returns true for a hold in the holder's own lease, else the lease that had it, or nothing if none did.
local function remove_hold(owner, hold_holder, hold_sequence)
  local own_count, others = owner[OWN_COUNT], owner[OTHER_LEASES]
  if hold_holder == holder and own_count > 0 and hold_sequence >= owner[OWN_FIRST] then
    owner[OWN_COUNT] = own_count - 1
    return true
  end
  for i = others and #others or 0, 1, -1 do
    local lease = others[i]
    if lease[HOLDER] == hold_holder and lease[FIRST] <= hold_sequence and hold_sequence <= lease[LAST] then
      lease[COUNT] = lease[COUNT] - 1
      if lease[COUNT] == 0 then table.remove(others, i) end
      return lease
    end
  end
end
