package filestore

import (
	"context"
	"os"
	"path/filepath"

	"github.com/baton-ha/baton/internal/format"
)

const historyFolder = "history"

// remember follows the takeover, so that a swap that fails retires nothing. A
// crash or an error costs one entry, which must not cost the term.
func (g *group) remember(past format.HistoryEntry) {
	folder := filepath.Join(g.folder, historyFolder)
	_ = os.Mkdir(folder, folderMode)
	_ = os.WriteFile(filepath.Join(folder, past.Slot()+".json"), append(format.Encode(past), '\n'), fileMode)
}

func (g *group) History(ctx context.Context) ([]format.HistoryEntry, error) {
	if err := g.store.usable(ctx); err != nil {
		return nil, err
	}
	var history []format.HistoryEntry
	var newest string
	// The history is of most use when the record is damaged.
	if record, _ := g.load(); record != nil && record.Retired != nil {
		history, newest = append(history, *record.Retired), record.Retired.Slot()+".json"
	}
	folder := filepath.Join(g.folder, historyFolder)
	names, err := list(folder)
	for _, name := range names {
		if name == newest {
			continue
		}
		data, err := os.ReadFile(filepath.Join(folder, name))
		if ignoreMissing(err) != nil {
			return nil, explain(err)
		}
		var past format.HistoryEntry
		if format.Decode(name, data, &past) == nil {
			history = append(history, past)
		}
	}
	return history, err
}
