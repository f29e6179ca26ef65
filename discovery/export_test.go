package discovery

// WaitingForNextRefresh lets a test know, without sleeping, that its callers have arrived.
func (c *Cluster) WaitingForNextRefresh() int {
	c.flights.mutex.Lock()
	defer c.flights.mutex.Unlock()
	if c.flights.next == nil {
		return 0
	}
	return c.flights.next.waiters
}
