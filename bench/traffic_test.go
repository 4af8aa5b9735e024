//go:build linux && bench

package bench

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/billing"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// firstSuccess sends POSTs, one at a time, and returns when one has been served.
func firstSuccess(t *testing.T, url string) time.Time {
	for range 2000 {
		if status, _ := testenv.Fetch("POST", url, "customer"); status == http.StatusCreated {
			return time.Now()
		}
		time.Sleep(5 * time.Millisecond)
	}
	t.Errorf("%s never served again", url)
	return time.Now()
}

func TestTraffic(t *testing.T) {
	const lease, runs, slack, sendTime = 2 * time.Second, 10, 200 * time.Millisecond, 100 * time.Millisecond
	site := billing.Start(t, cluster.New(t, binary(t), "zk://"+stockZooKeeper(t).Address+testenv.Chroot(), lease), sendTime)
	var nginx, haproxy samples
	for range runs {
		settle(lease / 4)
		victim := site.Status().Active.ID
		site.Crash(victim)
		var byNginx, byHAProxy time.Time
		var clients sync.WaitGroup
		clients.Go(func() { byNginx = firstSuccess(t, site.Nginx) })
		clients.Go(func() { byHAProxy = firstSuccess(t, site.HAProxy) })
		clients.Wait()
		takeover := site.Status().Active.Since
		nginx, haproxy = append(nginx, byNginx.Sub(takeover)), append(haproxy, byHAProxy.Sub(takeover))
		site.StartHost(victim, sendTime)
	}
	judge("a POST through Nginx within "+ms(slack)+" of the takeover", nginx.worst() <= slack, "%v", nginx)
	judge("a POST through HAProxy within "+ms(slack)+" of the takeover", haproxy.worst() <= slack, "%v", haproxy)
}
