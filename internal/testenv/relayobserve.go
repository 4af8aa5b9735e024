//go:build linux

package testenv

// Observe shows each later request of a ZooKeeper client to see, one at a time. It undoes LoseReply.
func (r *Relay) Observe(see func(request []byte)) {
	r.update(func() {
		r.trap = func(request []byte) bool { see(request); return false }
	})
}
