package merge

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/panics"
)

// Fold passes each item through step, in order, on the caller's goroutine, and
// returns the last accumulator; for an empty input that is initial. It needs no
// algebra of step, which may change its accumulator in place. Items are read
// ahead within the budget; the accumulator's own size is the caller's affair.
//
// An error from step ends the merge with no partial result, because it may have
// left the accumulator half changed.
func Fold[T, A any](ctx context.Context, in Input[T], initial A, step func(acc A, item T) (A, error), opts Options) (A, error) {
	r, err := begin(ctx, in, opts)
	if err != nil {
		var zero A
		return zero, err
	}
	defer r.close()
	return accumulate(r, &folder[T, A]{run: r, value: initial, step: step}, readFrom(r, in))
}

// readFrom returns the source of a merge that maps nothing.
func readFrom[T any](r *run, in Input[T]) func(int) source[T] {
	return func(start int) source[T] { return read(r, in, start, r.opts.eighths(2)) }
}

type folder[T, A any] struct {
	run   *run
	value A
	step  func(A, T) (A, error)
}

func (f *folder[T, A]) Add(start int, items []T) (n int, err error) {
	defer func() {
		if err != nil {
			name, _ := f.run.input.Describe(start + n)
			err = fmt.Errorf("folding %s: %w", name, err)
		}
	}()
	defer panics.Recover(&err)
	r := f.run
	for n < len(items) {
		r.meter.at(start + n)
		if f.value, err = f.step(f.value, items[n]); err != nil {
			return n, err
		}
		n++
		if r.meter.step(); r.stopped.Load() || r.due.Load() {
			break
		}
	}
	return n, nil
}

// Appetite is 0: one batch at a time, which frees the budget soonest.
func (f *folder[T, A]) Appetite() int      { return 0 }
func (f *folder[T, A]) Skip(int) error     { return nil }
func (f *folder[T, A]) Result() (A, error) { return f.value, nil }

// Kind is called before the first step, while value is the initial one.
func (f *folder[T, A]) Kind() string { return "Fold from " + fingerprint([]A{f.value}) }

func (f *folder[T, A]) Save(w *frame.Writer) error { return writeValue(w, frameValue, &f.value) }

func (f *folder[T, A]) Load(r *frame.Reader) (err error) {
	f.value, err = readValue[A](r, frameValue)
	return err
}
