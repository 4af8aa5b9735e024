package zookeeper

import "time"

// RecheckEvery sets how often the cache looks for what no watch reports.
func (c *Cache) RecheckEvery(interval time.Duration) { c.recheck.Reset(interval) }

// Unread returns how many changes the cache keeps for its readers.
func (c *Cache) Unread() (count int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for r := range c.readers {
		count += len(r.delivered)
	}
	return count
}
