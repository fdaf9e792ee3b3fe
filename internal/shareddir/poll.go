package shareddir

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"strconv"
	"time"
)

// Pace returns how long to pause before looking again for something that has been awaited for waited: a quarter of
// that, between a millisecond and longest. What comes soon is seen soon, and a long wait costs few looks.
func Pace(waited, longest time.Duration) time.Duration {
	return min(max(waited/4, time.Millisecond), longest)
}

// Poll calls done, at the [Pace] given by longest, until it returns true or an error. If ctx ends first, Poll returns
// its cause.
func Poll(ctx context.Context, longest time.Duration, done func() (bool, error)) error {
	return poll(ctx, longest, func() <-chan struct{} { return nil }, done)
}

func poll(ctx context.Context, longest time.Duration, changes func() <-chan struct{}, done func() (bool, error)) error {
	for began := time.Now(); ; {
		changed := changes()
		if ok, err := done(); ok || err != nil {
			return err
		}
		next := time.Now().Add(Pace(time.Since(began), longest))
		if changed != nil {
			select {
			case <-ctx.Done():
			case <-changed:
			}
		}
		if err := Sleep(ctx, time.Until(next)); err != nil {
			return err
		}
	}
}

// Changed returns a channel that is closed when a file next appears in d or below, is replaced or is removed,
// heartbeats aside. It is nil on disk, where the only way to know is to look.
func (d *Dir) Changed() <-chan struct{} {
	if m, ok := d.store.(*memory); ok {
		return m.changed(d.base)
	}
	return nil
}

// Await is [Poll] for a condition that only a change to d can bring about. In memory it does not look until there has
// been one, so a simulated day of waiting costs nothing.
func (d *Dir) Await(ctx context.Context, longest time.Duration, done func() (bool, error)) error {
	return poll(ctx, longest, d.Changed, done)
}

// Sleep pauses for d. If ctx ends first, it returns its cause.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return context.Cause(ctx)
}

// Heart shows that its process is alive, by counting in a file. A counter needs no clock in common with its reader.
type Heart struct {
	dir   *Dir
	name  string
	count uint64
}

// Heart returns a heart that beats in the file name.
func (d *Dir) Heart(name string) *Heart {
	// Starting from the time makes the first beat of a restarted process differ from the last of the old one.
	return &Heart{dir: d.Unsynced(), name: name, count: uint64(time.Now().UnixNano())}
}

// Beat writes the next count.
func (h *Heart) Beat() error {
	h.count++
	return h.dir.put(h.name, strconv.AppendUint(nil, h.count, 10), replace|quiet)
}

// Pulse follows one [Heart] by the reader's own clock.
type Pulse struct {
	dir     *Dir
	name    string
	last    []byte
	changed time.Time
}

// Pulse starts to follow the heart that beats, or will beat, in the file name.
func (d *Dir) Pulse(name string) *Pulse {
	return &Pulse{dir: d, name: name, changed: time.Now()}
}

// Silence returns how long ago a call last found a new count or, if none has, how long ago the Pulse was made.
func (p *Pulse) Silence() (time.Duration, error) {
	count, err := p.dir.Read(p.name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if err == nil && !bytes.Equal(count, p.last) {
		p.last, p.changed = count, time.Now()
	}
	return time.Since(p.changed), nil
}
