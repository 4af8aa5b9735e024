//go:build linux

package testenv

// Place returns a store on the server that no other test uses.
func (z *ZooKeeper) Place() Place {
	chroot := Chroot()
	return Place{z.Address, chroot, "zk://ADDRESS" + chroot}
}

// Place returns the store on a server that belongs to one test.
func (r *Redis) Place() Place { return Place{r.Address, "own", "redis://ADDRESS?prefix=own"} }
