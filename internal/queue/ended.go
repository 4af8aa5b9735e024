package queue

import (
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/format"
)

// The names in the queue of ended tasks, before their sequence numbers. They let an observer count
// from listings alone. A list that is named just "e" has no counts.
const (
	endedName   = "e.%d.%d.%d."
	retriedName = "r.%d.%d.%d."
)

// Counts are the numbers of tasks that have ended, by state.
type Counts struct {
	Done      int `json:"done"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

func countOf(state string) Counts {
	switch state {
	case Done:
		return Counts{Done: 1}
	case Failed:
		return Counts{Failed: 1}
	case Cancelled:
		return Counts{Cancelled: 1}
	}
	return Counts{}
}

func (c *Counts) add(other Counts) {
	c.Done, c.Failed, c.Cancelled = c.Done+other.Done, c.Failed+other.Failed, c.Cancelled+other.Cancelled
}

// endedList lists tasks that ended together, with their versions. A task with another version has been retried since.
type endedList struct {
	Tasks map[string]int32 `json:"tasks"`
	// Failed, if set, spares an observer the reading of the other tasks.
	Failed []string `json:"failed,omitempty"`
}

func (e endedList) Validate() error {
	for id := range e.Tasks {
		if !idForm.MatchString(id) {
			return errors.New("it names something that is not a task")
		}
	}
	return nil
}

// noteEnded goes into the transaction that writes the tasks.
func (q *Queue) noteEnded(tasks ...*Record) item {
	var counts Counts
	list := endedList{Tasks: make(map[string]int32, len(tasks))}
	for _, task := range tasks {
		if list.Tasks[task.ID] = task.version + 1; task.State == Failed {
			list.Failed = append(list.Failed, task.ID)
		}
		counts.add(countOf(task.State))
	}
	return item{queue: q.ended, name: fmt.Sprintf(endedName, counts.Done, counts.Failed, counts.Cancelled), data: format.Encode(list)}
}

// noteRetried takes a task out of the counts. It names the task's list by the transaction that made it.
func (q *Queue) noteRetried(task Record) item {
	counts := countOf(task.State)
	return item{queue: q.ended, name: fmt.Sprintf(retriedName, task.written, counts.Failed, counts.Cancelled), data: format.Encode(endedList{})}
}
