-- The slots of an account, after those of its leases. A list is much cheaper to build than a table of names.
local BUDGET, KEPT_UNTIL, INDEXED_UNTIL, OVERRIDE, OVERRIDE_UNTIL, WATCHED_UNTIL = 5, 6, 7, 8, 9, 10
-- Four numbers and a string belong to the algorithm, which has its own names for the last three numbers.
local USED, USAGE_2, USAGE_3, USAGE_4, HISTORY = 11, 12, 13, 14, 15
-- The number of open holds and their sum, what counts against the capacity, and whether room was made.
local HOLDS, HELD, COUNTED, IS_LIVE, HAS_ROOM = 16, 17, 18, 19, 20

-- Each entry builds an algorithm, so that a batch pays only for those that it uses.
--   configure(budget, first, last)       reads its settings in `words`, and sets budget.mark, which a hold hands
--                                        back when it is settled
--   load(account, budget)                brings the usage up to now; a new account's is all zeros
--   count(account, taken)                optional: what counts against the capacity once a hold of `taken` is
--                                        added, where that is not USED + HELD
--   is_held(account, mark)               optional: whether a hold is still part of HELD
--   settle(account, budget, mark, estimate, actual)   a hold has ended; a charge is one that had no estimate
--   lapse(account, budget, mark, amount)              holds whose lease ran out become usage
--   refund(account, budget, mark, amount)             takes back usage that was charged at a mark
--   mark_at(budget, time)
--   set_used(account, budget, used)
--   ms_until(account, budget, level)     until at most `level` counts, were each hold settled as it is
local SLIDING_WINDOW, TOKEN_BUCKET, CALENDAR, CONCURRENCY = 1, 2, 3, 4
local algorithms = { false, false, false, false }
