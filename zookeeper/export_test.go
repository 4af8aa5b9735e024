package zookeeper

// Unread returns how many changes the cache keeps for its readers.
func (c *Cache) Unread() (count int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for r := range c.readers {
		count += len(r.delivered)
	}
	return count
}
