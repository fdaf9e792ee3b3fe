package merge

import (
	"errors"
	"fmt"
	"slices"
	"sort"
)

var (
	// ErrEmpty is the error of [Reduce] and [MapReduce] on an input with no items.
	ErrEmpty = errors.New("merge: input is empty")
	// ErrCheckpointMismatch means that the checkpoint is of another input, or of
	// another kind of merge. It is left as it was.
	ErrCheckpointMismatch = errors.New("it belongs to another merge")
	// ErrUnsorted means that a chunk given to [Sorted] or [SortedSeqs] is out of order.
	ErrUnsorted = errors.New("chunk is not sorted")
)

// An ItemError is the failure of one item: the input could not give it, or the
// map function failed on it.
type ItemError struct {
	Index int
	Name  string // from [Input.Describe]
	Err   error  // only its text survives a checkpoint
}

func (e *ItemError) Error() string { return fmt.Sprintf("%s: %v", e.Name, e.Err) }

// Unwrap returns the cause.
func (e *ItemError) Unwrap() error { return e.Err }

// Item returns the index. An [Input] marks a failed item with this method.
func (e *ItemError) Item() int { return e.Index }

// A PartialError says that a merge stopped early or dropped items, and exactly
// what it did cover. The result beside it is the zero value,
// so that a part is never taken for the whole.
type PartialError struct {
	// Value is the result over Covered, of the type that the merge returns. It
	// is nil if the merge is an iterator, or if nothing is covered.
	Value   any
	Covered []Span       // the items merged, ascending
	Total   int          // items in the input, or -1 if unknown
	Dropped []*ItemError // the items left out under [Options.Drop], ascending
	Err     error        // what stopped the merge; nil if it reached the end
}

func (e *PartialError) Error() string {
	covered := 0
	for _, s := range e.Covered {
		covered += s.Len()
	}
	text := fmt.Sprintf("merge: covered %d items", covered)
	if e.Total >= 0 {
		text = fmt.Sprintf("merge: covered %d of %d items", covered, e.Total)
	}
	if len(e.Dropped) > 0 {
		text += fmt.Sprintf(", dropped %d (first %v)", len(e.Dropped), e.Dropped[0])
	}
	if e.Err != nil {
		text += fmt.Sprintf(", then stopped: %v", e.Err)
	}
	return text
}

// Unwrap returns what stopped the merge, if anything did, then the dropped items.
func (e *PartialError) Unwrap() []error {
	var errs []error
	if e.Err != nil {
		errs = append(errs, e.Err)
	}
	for _, item := range e.Dropped {
		errs = append(errs, item)
	}
	return errs
}

// A Span is the integers from Start up to, but not including, End.
type Span struct{ Start, End int }

// Len returns the number of integers in s.
func (s Span) Len() int { return s.End - s.Start }

// addSpan adds s to ascending spans that do not overlap it, joining neighbours.
func addSpan(spans []Span, s Span) []Span {
	if s.Len() == 0 {
		return spans
	}
	from := sort.Search(len(spans), func(i int) bool { return spans[i].End >= s.Start })
	to := from
	for ; to < len(spans) && spans[to].Start <= s.End; to++ {
		s = Span{min(s.Start, spans[to].Start), max(s.End, spans[to].End)}
	}
	return slices.Replace(spans, from, to, s)
}

// isFailedItem reports whether an input's error costs one item, and not the rest.
// It does not look into a list of errors, such as a PartialError: an item in that
// is one of another merge, whose end it reports.
func isFailedItem(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if _, ok := err.(interface{ Item() int }); ok {
			return true
		}
	}
	return false
}
