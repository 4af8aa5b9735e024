package store

import "sync"

// Watches is the table behind a driver's Watch. Its zero value is empty.
type Watches struct{ groups sync.Map }

// Add is Driver.Watch.
func (w *Watches) Add(group string, notify func(Notification)) (stop func()) {
	w.groups.Store(group, notify)
	return func() { w.groups.Delete(group) }
}

// Notify passes a notification to a group's watch, if it has one.
func (w *Watches) Notify(group string, n Notification) {
	if notify, ok := w.groups.Load(group); ok {
		notify.(func(Notification))(n)
	}
}

// NotifyAll passes a notification to every watch.
func (w *Watches) NotifyAll(n Notification) {
	for _, notify := range w.groups.Range {
		notify.(func(Notification))(n)
	}
}
