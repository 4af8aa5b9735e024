-- ARGV is the channel, the notice, the guard's group, the record that it expects, and three
-- values for each edit: its key, whether it sets, and its data. KEYS is the records, and
-- two hashes for each edit. No group means no guard, and no record that there must be none.
if ARGV[3] ~= '' and redis.call('HGET', KEYS[1], ARGV[3]) ~= (ARGV[4] ~= '' and ARGV[4]) then
  return 0
end
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])
for edit = 1, (#KEYS - 1) / 2 do
  local bucket, written, key = KEYS[2 * edit], KEYS[2 * edit + 1], ARGV[3 * edit + 2]
  if ARGV[3 * edit + 3] == '1' then
    redis.call('HSET', bucket, key, ARGV[3 * edit + 4])
    redis.call('HSET', written, key, now)
  else
    redis.call('HDEL', bucket, key)
    redis.call('HDEL', written, key)
  end
end
if ARGV[2] ~= '' then
  -- A user without channels still works, only more slowly.
  redis.pcall('PUBLISH', ARGV[1], ARGV[2])
end
return 1
