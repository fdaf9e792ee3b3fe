package profile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/shareddir"
)

// A Recorder starts and stops one kind of profile, any number of times in turn.
type Recorder interface {
	// Kind is the end of its files' names, such as "cpu.pprof". Kinds that end
	// in ".pprof" are merged across workers.
	Kind() string

	// Start returns once recording has begun; ctx bounds only that wait. The
	// recorder may write to w until stop returns, and by then must have written
	// the whole profile. If stop fails the file is discarded, unless the error
	// wraps [ErrCutShort].
	Start(ctx context.Context, w io.Writer) (stop func(context.Context) error, err error)
}

// arrange checks recorders, and puts them in the order in which to start them.
// Those that take snapshots go first, and so stop last, which keeps the cost of
// a snapshot out of the other profiles. With none, it returns [CPU].
func arrange(recorders []Recorder) ([]Recorder, error) {
	if len(recorders) == 0 {
		return []Recorder{CPU()}, nil
	}
	kinds := map[string]bool{}
	for _, r := range recorders {
		switch {
		case r == nil:
			return nil, errors.New("a recorder is nil")
		case safeName(r.Kind()) != r.Kind():
			return nil, fmt.Errorf("the kind %q cannot be part of a file name", r.Kind())
		case kinds[r.Kind()]:
			return nil, fmt.Errorf("two recorders are of the kind %s", r.Kind())
		}
		kinds[r.Kind()] = true
	}
	rank := func(r Recorder) int {
		if _, ok := r.(*snapshotter); ok {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(recorders), func(a, b Recorder) int { return cmp.Compare(rank(a), rank(b)) }), nil
}

// A draft is a file that gets its name only once it is whole. It remembers a
// failed write, which the runtime's profilers ignore.
type draft struct {
	files       *shareddir.Dir
	name, final string

	mu    sync.Mutex
	file  io.WriteCloser
	bytes int64
	err   error
}

func newDraft(files *shareddir.Dir, folder, name string) (*draft, error) {
	d := &draft{files: files, name: folder + "/.draft-" + rand.Text(), final: folder + "/" + name}
	file, err := files.Create(d.name)
	d.file = file
	return d, err
}

func (d *draft) Write(p []byte) (n int, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		n, d.err = d.file.Write(p)
		d.bytes += int64(n)
	}
	return n, d.err
}

// finish names the file if it is sound, given how its writer ended, and removes
// it if not. It returns its size, or 0 if it is gone, and all that was wrong.
func (d *draft) finish(ended error) (bytes int64, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := cmp.Or(d.err, d.file.Close())
	d.err = io.ErrClosedPipe
	switch {
	case err != nil:
	case ended != nil && !errors.Is(ended, ErrCutShort):
		err = ended
	case d.bytes == 0:
		err = ErrEmpty
	default:
		if err = rename(d.files, d.name, d.final); err == nil {
			return d.bytes, ended
		}
	}
	_ = d.files.Remove(d.name) // it is hidden, and err is the news
	return 0, err
}

// An outcome is what one worker has to show for a capture.
type outcome struct {
	Files    []File         `json:"files,omitempty"`
	Failures []*WorkerError `json:"failures,omitempty"`
}

// A recording is the recorders of one worker during one capture.
type recording struct {
	outcome
	worker int
	tracks []track
}

type track struct {
	kind string
	file *draft
	stop func(context.Context) error
}

// start starts the recorders, each writing to its file in folder. It tries them
// all, so that every failure is known at once.
func (r *recording) start(ctx context.Context, files *shareddir.Dir, folder string, recorders []Recorder) {
	for _, recorder := range recorders {
		t := track{kind: recorder.Kind()}
		var err error
		if t.file, err = newDraft(files, folder, fileName(r.worker, t.kind)); err == nil {
			err = panics.Call(func() (err error) {
				t.stop, err = recorder.Start(ctx, t.file)
				return err
			})
			if err != nil {
				_, _ = t.file.finish(io.ErrUnexpectedEOF)
			}
		}
		if err != nil {
			r.fail(t.kind, fmt.Errorf("cannot start: %w", err))
			continue
		}
		r.tracks = append(r.tracks, t)
	}
}

// stop stops what was started, last first, and then finishes the files.
func (r *recording) stop(ctx context.Context) {
	ended := make([]error, len(r.tracks))
	for i, t := range slices.Backward(r.tracks) {
		ended[i] = panics.Call(func() error { return t.stop(ctx) })
	}
	for i, t := range r.tracks {
		bytes, err := t.file.finish(ended[i])
		if bytes > 0 {
			r.Files = append(r.Files, File{Worker: r.worker, Kind: t.kind, Bytes: bytes})
		}
		if err != nil {
			r.fail(t.kind, err)
		}
	}
	r.tracks = nil
}

func (r *recording) fail(kind string, cause error) {
	r.Failures = append(r.Failures, workerError(r.worker, kind, cause))
}
