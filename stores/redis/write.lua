-- KEYS is two hashes, for data and times, of the records and then of each edit.
-- ARGV is the channel, whether the writes are swaps, and then for each write:
--   its group, the record that it expects, the new record, its notification, and its number of edits;
--   for each edit its name, whether it sets, and its data or what a deleted entry must have.
-- Whatever is absent is empty. The result has 1 for each write that was applied, and 0 for any other.
local channel, swaps = ARGV[1], ARGV[2] == '1'

-- A full server refuses a script only if its first write could take memory. This one deletes
-- nothing, and so lets the election go on when other data has filled the server.
redis.call('HDEL', KEYS[1], '')
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])
-- One group's history must not fail the swaps of all.
local call = swaps and redis.pcall or redis.call

local function edit(bucket, written, name, sets, data)
  if sets == '1' then
    call('HSET', bucket, name, data)
    call('HSET', written, name, now)
  elseif data == '' or call('HGET', bucket, name) == data then
    call('HDEL', bucket, name)
    call('HDEL', written, name)
  end
end

local applied, key, arg = {}, 3, 3
while arg <= #ARGV do
  local group, is, becomes, notification, edits = unpack(ARGV, arg, arg + 4)
  local passes = group == '' or redis.call('HGET', KEYS[1], group) == (is ~= '' and is)
  if passes and becomes ~= '' then
    redis.call('HSET', KEYS[1], group, becomes)
    if swaps then
      redis.call('HSET', KEYS[2], group, now)
    end
  end
  arg = arg + 5
  for _ = 1, tonumber(edits) do
    if passes then
      edit(KEYS[key], KEYS[key + 1], unpack(ARGV, arg, arg + 2))
    end
    key, arg = key + 2, arg + 3
  end
  if passes and notification ~= '' then
    -- A user without channels still works, only more slowly.
    redis.pcall('PUBLISH', channel, notification)
  end
  applied[#applied + 1] = passes and 1 or 0
end
return applied
