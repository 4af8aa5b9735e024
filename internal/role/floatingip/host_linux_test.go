package floatingip

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestAnAddressIsPlacedByItsNetwork(t *testing.T) {
	for _, c := range []struct{ own, floating, refusal string }{
		{"10.0.0.2/24", "10.0.0.50/32", ""},
		{"10.0.0.2/23", "10.0.0.255/23", ""},
		{"10.0.0.2/23", "10.0.1.255/23", "the whole network"},
		{"10.0.0.2/24", "10.0.0.0/24", "the whole network"},
		{"10.0.0.2/31", "10.0.0.3/31", ""},
		{"10.0.0.2/24", "10.0.1.50/16", "outside"},
		{"10.0.0.2/24", "fd00::50/64", "outside"},
		{"fd00::2/64", "fd00::ffff:ffff:ffff:ffff/64", ""},
		{"fd00::2/128", "fd00::50/64", ""},
		{"fd00::2/128", "fd00::50/128", "outside"},
		{"fd00::2/128", "fd01::50/64", "outside"},
	} {
		eth0 := net.Interface{Name: "eth0", HardwareAddr: make(net.HardwareAddr, 6), Flags: net.FlagUp | net.FlagRunning}
		h := host{{eth0, []netip.Prefix{netip.MustParsePrefix(c.own)}}}
		links, err := h.place([]netip.Prefix{netip.MustParsePrefix(c.floating)}, "")
		if err == nil {
			err = h.checkLinks(links)
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
