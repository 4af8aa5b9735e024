//go:build linux && bench

package bench

import (
	"bytes"
	"fmt"
	"math"
	"time"
)

// chart draws each median as a bar and each worst case as a tick, on a log scale.
func chart(times results, faults []string, contenders []contender) []byte {
	const left, decade, row, heading, top = 80.0, 140.0, 18.0, 32.0, 36.0
	x := func(d time.Duration) float64 { return left + decade*max(math.Log10(d.Seconds()*1000), 0) }
	bottom := top + float64(len(faults))*(heading+row*float64(len(contenders))) + 8

	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 %.0f" width="740" font-family="sans-serif" font-size="12">`, bottom+28)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="12" y="24" font-size="15">Time with no leader: median (bar) and worst case (tick), log scale</text>`)
	for at := time.Millisecond; at <= 10*time.Second; at *= 10 {
		draw(`<path d="M%.0f %.0fV%.0f" stroke="#e2e2e2"/>`, x(at), top+heading-4, bottom)
		draw(`<text x="%.0f" y="%.0f" text-anchor="middle" fill="#555">%v</text>`, x(at), bottom+16, at)
	}
	y := top
	for _, fault := range faults {
		y += heading
		draw(`<text x="12" y="%.0f" font-weight="bold">%s</text>`, y-8, fault)
		for _, c := range contenders {
			s, colour := times[fault][c.name], "#a3abb5"
			if c.name == "baton" {
				colour = "#1668c9"
			}
			draw(`<text x="%.0f" y="%.0f" text-anchor="end">%s</text>`, left-8, y+11, c.name)
			draw(`<rect x="%.0f" y="%.0f" width="%.1f" height="13" fill="%s"/>`, left, y, x(s.median())-left, colour)
			draw(`<path d="M%.1f %.0fv13" stroke="#222"/>`, x(s.worst()), y)
			draw(`<text x="%.1f" y="%.0f">%s</text>`, x(s.worst())+6, y+11, ms(s.median()))
			y += row
		}
	}
	draw(`</svg>`)
	return svg.Bytes()
}
