package logqueue

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type slowLog struct {
	delay time.Duration
	strings.Builder
}

func (l *slowLog) Write(line []byte) (int, error) {
	time.Sleep(l.delay)
	return l.Builder.Write(line)
}

func TestRelayWaitsForASlowLogButNotForAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines = 3 * capacity
		for delay, whole := range map[time.Duration]bool{stall / 2: true, time.Minute: false} {
			out := &slowLog{delay: delay}
			logger, began := New(slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelError}))), time.Now()
			for range lines {
				Relay(logger, "relayed")
			}
			took := time.Since(began)
			logger.Error("own")
			time.Sleep(lines * delay)
			Flush(logger)
			got := strings.Count(out.String(), "relayed")
			if (got == lines) != whole || strings.Contains(out.String(), "dropped_lines") == whole || !whole && took > stall || !strings.Contains(out.String(), "own") {
				t.Errorf("at %v a line, %d of %d were logged in %v", delay, got, lines, took)
			}
		}
	})
}
