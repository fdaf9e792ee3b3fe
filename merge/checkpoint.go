package merge

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
)

// format is that of checkpoints and spill files. A checkpoint is a frame of its
// header, then the frames of its accumulator. What a merge could hold it must
// be able to save, so the limit is only a guard against nonsense.
var format = frame.Format{Magic: [4]byte{'M', 'R', 'M', 'G'}, Version: 1, Limit: min(1<<40, math.MaxInt)}

// Kinds of frame.
const (
	frameHeader = iota
	frameNodes
	frameValue
)

// An identity is what a checkpoint must share with the merge that resumes it.
type identity struct {
	Merge  string // the function, and what else shapes the result
	Input  string
	Len    int
	Schema string // of the saved values
}

type header struct {
	Identity identity
	Next     int // every item before this one is merged or dropped
	Dropped  []droppedItem
}

type droppedItem struct {
	Index       int
	Name, Cause string
}

func writeValue[T any](w *frame.Writer, kind byte, v *T) error {
	c, err := codec.For[T]()
	if err != nil {
		return err
	}
	data, err := c.Append(nil, v)
	if err != nil {
		return err
	}
	return w.Write(kind, data)
}

func readValue[T any](r *frame.Reader, kind byte) (v T, err error) {
	c, err := codec.For[T]()
	if err != nil {
		return v, err
	}
	got, data, err := r.Read(nil)
	switch {
	case errors.Is(err, io.EOF):
		return v, frame.ErrTorn
	case err != nil:
		return v, err
	case got != kind:
		return v, fmt.Errorf("%w: it is of kind %d, not %d", frame.ErrDamaged, got, kind)
	}
	return c.Unmarshal(data)
}

// A state is the part of an accumulator that a checkpoint holds.
type state interface {
	// Kind returns [identity.Merge].
	Kind() string
	Save(w *frame.Writer) error
	Load(r *frame.Reader) error
}

// A checkpointer saves one merge. With no Options.Checkpoint it does nothing.
type checkpointer struct {
	run      *run
	state    state
	identity identity
	saved    int // header.Next of the last checkpoint
	timer    *time.Timer
}

// resume loads s, whose values are of type R, from the checkpoint if there is
// one. If not, it tries the path, so that a bad one fails before any work is done.
func resume[R any](r *run, s state) (*checkpointer, error) {
	c := &checkpointer{run: r, state: s}
	if r.opts.Checkpoint == "" {
		return c, nil
	}
	values, err := codec.For[R]()
	if err != nil {
		return nil, c.wrap(err)
	}
	c.identity = identity{Merge: s.Kind(), Input: r.input.ID(), Len: r.input.Len(), Schema: values.Schema()}
	if c.identity.Input == "" {
		return nil, c.wrap(errors.New("the input has no ID, as an iterator or a slice of values that cannot be stored has none"))
	}
	f, err := r.opts.Store.Open(r.opts.Checkpoint)
	if err == nil {
		defer f.Close()
		err = c.load(format.NewReader(f))
	} else if errors.Is(err, fs.ErrNotExist) {
		err = c.probe()
	}
	if err != nil {
		return nil, c.wrap(err)
	}
	c.timer = time.AfterFunc(r.opts.CheckpointEvery, func() { r.raise(&r.due) })
	return c, nil
}

// probe finds out whether a checkpoint can be saved, without leaving one.
func (c *checkpointer) probe() error {
	abandoned := errors.New("probe")
	err := c.run.opts.Store.Save(c.run.opts.Checkpoint, func(io.Writer) error { return abandoned })
	if errors.Is(err, abandoned) {
		return nil
	}
	return err
}

func (c *checkpointer) load(frames *frame.Reader) error {
	h, err := readValue[header](frames, frameHeader)
	if err != nil {
		return err
	}
	if h.Identity != c.identity {
		return fmt.Errorf("%w: it is of %+v, and this is %+v", ErrCheckpointMismatch, h.Identity, c.identity)
	}
	if err := c.state.Load(frames); err != nil {
		return err
	}
	r, from := c.run, 0
	for _, d := range h.Dropped {
		r.dropped = append(r.dropped, &ItemError{Index: d.Index, Name: d.Name, Err: errors.New(d.Cause)})
		r.cover(from, d.Index-from)
		from = d.Index + 1
	}
	r.cover(from, h.Next-from)
	c.saved = h.Next
	r.meter.reset(h.Next, c.identity.Len)
	r.meter.dropped.Store(int64(len(h.Dropped)))
	r.opts.Logger.Info("merge: resuming", "checkpoint", r.opts.Checkpoint, "items", h.Next)
	return nil
}

// save records that the state covers the items before next.
func (c *checkpointer) save(next int) error {
	if c.timer == nil {
		return nil
	}
	r := c.run
	r.meter.at(next)
	r.meter.saving.Store(true)
	defer func() {
		r.meter.saving.Store(false)
		r.due.Store(false)
	}()
	if next == c.saved {
		return nil
	}
	h := header{Identity: c.identity, Next: next}
	for _, d := range r.dropped {
		h.Dropped = append(h.Dropped, droppedItem{d.Index, d.Name, fmt.Sprint(d.Err)})
	}
	err := r.opts.Store.Save(r.opts.Checkpoint, func(dst io.Writer) error {
		w := format.NewWriter(dst)
		if err := writeValue(w, frameHeader, &h); err != nil {
			return err
		}
		return c.state.Save(w)
	})
	if err != nil {
		return c.wrap(err)
	}
	c.saved = next
	r.opts.Logger.Debug("merge: saved a checkpoint", "checkpoint", r.opts.Checkpoint, "items", next)
	return nil
}

// rearm starts the wait for the next checkpoint.
func (c *checkpointer) rearm() { c.timer.Reset(c.run.opts.CheckpointEvery) }

// remove removes the checkpoint of a merge that has reached its end. The result
// is good whether or not that works.
func (c *checkpointer) remove() {
	if c.timer == nil {
		return
	}
	if err := c.run.opts.Store.Remove(c.run.opts.Checkpoint); err != nil {
		c.run.opts.Logger.Warn("merge: cannot remove the checkpoint", "error", err)
	}
}

func (c *checkpointer) close() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *checkpointer) wrap(err error) error {
	return fmt.Errorf("checkpoint %s: %w", c.run.opts.Checkpoint, err)
}
