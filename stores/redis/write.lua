-- ARGV is the channel, the notice, the guard's group, the record that it expects, and three
-- values for each edit: its key, whether it sets, and its data, which for a deletion is what the
-- entry must have, if anything. KEYS is the records, and two hashes for each edit. No group
-- means no guard, and no record that there must be none.
if ARGV[3] ~= '' and redis.call('HGET', KEYS[1], ARGV[3]) ~= (ARGV[4] ~= '' and ARGV[4]) then
  return 0
end
-- A full server refuses a script only if its first write could take memory. This one deletes
-- nothing, and so lets the election go on when other data has filled the server.
redis.call('HDEL', KEYS[1], '')
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])
for edit = 1, (#KEYS - 1) / 2 do
  local bucket, written, key = KEYS[2 * edit], KEYS[2 * edit + 1], ARGV[3 * edit + 2]
  local data = ARGV[3 * edit + 4]
  if ARGV[3 * edit + 3] == '1' then
    redis.call('HSET', bucket, key, data)
    redis.call('HSET', written, key, now)
  elseif data == '' or redis.call('HGET', bucket, key) == data then
    redis.call('HDEL', bucket, key)
    redis.call('HDEL', written, key)
  end
end
if ARGV[2] ~= '' then
  -- A user without channels still works, only more slowly.
  redis.pcall('PUBLISH', ARGV[1], ARGV[2])
end
return 1
