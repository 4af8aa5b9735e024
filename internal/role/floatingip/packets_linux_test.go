package floatingip

import (
	"net"
	"net/netip"
	"slices"
	"testing"
)

func TestOnlyAWholeQuestionForOurAddressIsAnswered(t *testing.T) {
	neighbour := net.HardwareAddr{2, 0, 0, 0, 0, 9}
	asker4, ours4 := netip.MustParseAddr("10.0.0.9"), netip.MustParseAddr("10.0.0.50")
	asker6, ours6 := netip.MustParseAddr("fd00::9"), netip.MustParseAddr("fd00::50")
	for _, c := range []struct {
		want   question
		packet []byte
		// vital are the offsets of bytes that no other value may have.
		vital []int
	}{
		{question{ours4, asker4, neighbour}, slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 1}, neighbour, asker4.AsSlice(), make([]byte, 6), ours4.AsSlice()), []int{4, 5, 7, 27}},
		{question{ours6, asker6, neighbour}, slices.Concat([]byte{0x60, 0, 0, 0, 0, 24, 58, 255}, asker6.AsSlice(), ours6.AsSlice(), []byte{135, 0, 0, 0, 0, 0, 0, 0}, ours6.AsSlice()), []int{6, 7, 40, 63}},
	} {
		ours := []netip.Addr{c.want.target}
		if q, ok := parseQuestion(c.packet, neighbour, ours); !ok || q.target != c.want.target || q.asker != c.want.asker || !slices.Equal(q.hardware, neighbour) {
			t.Errorf("got %v, %v, want %v", q, ok, c.want)
		}
		for at := range c.packet {
			if _, ok := parseQuestion(c.packet[:at], neighbour, ours); ok {
				t.Errorf("the first %d bytes of a question for %s were answered", at, c.want.target)
			}
			// No damage may panic, since the term would end with the keeper.
			for value := range 256 {
				damaged := slices.Clone(c.packet)
				damaged[at] = byte(value)
				if _, ok := parseQuestion(damaged, neighbour, ours); ok && damaged[at] != c.packet[at] && slices.Contains(c.vital, at) {
					t.Errorf("a question for %s was answered with %d at byte %d", c.want.target, value, at)
				}
			}
		}
		announcement, err := speaker{hardware: neighbour}.announcement(c.want.target)
		if _, ok := parseQuestion(announcement.packet, neighbour, ours); ok || err != nil {
			t.Errorf("an announcement of %s was taken for a question, or failed: %v", c.want.target, err)
		}
	}
}
