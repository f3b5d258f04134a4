package report

import "github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"

const (
	// maxOperations is the number of operations that are kept apart. Further ones are summed as othersLabel.
	maxOperations = 256

	// maxActivities is the number of names of kernels, copies and sets that are kept, over all operations.
	maxActivities = 1 << 15

	// maxLabel is the length in bytes to which an operation's name is cut.
	maxLabel = 256

	// unscopedLabel stands for the operation of work that was launched in no scope.
	unscopedLabel = explain.Unscoped

	// othersLabel stands for all that a table does not list by name.
	othersLabel = explain.OtherOperations
)

// work is the number and the summed duration of some device records, or of some launches in light mode.
type work struct {
	count       int64
	nanoseconds int64
}

func (w *work) add(other work) {
	w.count += other.count
	w.nanoseconds += other.nanoseconds
}

func (w *work) subtract(other work) {
	w.count -= other.count
	w.nanoseconds -= other.nanoseconds
}

func (w *work) percentOf(total work) float64 {
	return 100 * float64(w.nanoseconds) / float64(max(total.nanoseconds, 1))
}

// A row is the work of one operation, or of one activity of an operation.
type row struct {
	name string
	work
}

type operation struct {
	row
	activities map[string]*row // by short name
}

// An operationTable sums device records by operation and name, in bounded memory. The zero value is empty.
type operationTable struct {
	byLabel    map[string]*operation
	activities int // over all operations
}

// operation finds or makes an operation. In a full table, a new label gets the operation othersLabel.
func (t *operationTable) operation(label string) *operation {
	if o := t.byLabel[label]; o != nil {
		return o
	}
	if len(t.byLabel) >= maxOperations && label != othersLabel {
		return t.operation(othersLabel)
	}
	if t.byLabel == nil {
		t.byLabel = map[string]*operation{}
	}
	o := &operation{row: row{name: label}, activities: map[string]*row{}}
	t.byLabel[label] = o
	return o
}

// add counts the work of one activity of an operation.
func (t *operationTable) add(label, activity string, w work) {
	o := t.operation(label)
	o.add(w)
	t.addActivity(o, activity, w)
}

// addActivity ignores a new name in a full table. That work then shows only in its operation's remainder.
func (t *operationTable) addActivity(o *operation, name string, w work) {
	activity := o.activities[name]
	if activity == nil {
		if t.activities >= maxActivities {
			return
		}
		activity = &row{name: name}
		o.activities[name] = activity
		t.activities++
	}
	activity.add(w)
}

// addOperation adds all that another operation has counted to the operation with a label.
func (t *operationTable) addOperation(label string, from *operation) {
	o := t.operation(label)
	o.add(from.work)
	for name, activity := range from.activities {
		t.addActivity(o, name, activity.work)
	}
}

// rename moves the work of an operation to another label, which may already have some.
func (t *operationTable) rename(from, to string) {
	o := t.byLabel[from]
	if o == nil {
		return
	}
	delete(t.byLabel, from)
	t.activities -= len(o.activities)
	t.addOperation(to, o)
}

func (t *operationTable) merge(other *operationTable) {
	for label, o := range other.byLabel {
		t.addOperation(label, o)
	}
}
