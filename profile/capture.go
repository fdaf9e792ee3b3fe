package profile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/seconds"
	"github.com/millrace/millrace/internal/shareddir"
)

const manifestFile = "manifest.json"

// A Capture is one period of recording. Its exported fields are its manifest.
type Capture struct {
	Version int           `json:"version"`
	Name    string        `json:"name"`
	Started time.Time     `json:"started"`
	Elapsed time.Duration `json:"-"`       // while its function ran
	Workers []int         `json:"workers"` // that were chosen

	Files    []File         `json:"files"`  // in order of worker, then kind
	Merged   []string       `json:"merged"` // the kinds that have a merged file
	Failures []*WorkerError `json:"failures,omitempty"`
	// Error says what else went wrong: its function failed or was never called,
	// or the driver died.
	Error string `json:"error,omitempty"`

	files  *shareddir.Dir
	folder string
}

// wire returns a view of c, for reading and for writing, in which durations are seconds.
func (c *Capture) wire() any {
	type plain Capture
	return &struct {
		*plain
		Elapsed *seconds.Duration `json:"elapsed_seconds"`
	}{(*plain)(c), (*seconds.Duration)(&c.Elapsed)}
}

// MarshalJSON writes the manifest, with durations as seconds.
func (c Capture) MarshalJSON() ([]byte, error) { return json.Marshal(c.wire()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (c *Capture) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, c.wire()) }

// A File is a profile of one worker, in its capture's folder.
type File struct {
	Worker int    `json:"worker"`
	Kind   string `json:"kind"`
	Bytes  int64  `json:"bytes"`
}

// Name returns the name of f, such as "worker-3.cpu.pprof".
func (f File) Name() string { return fileName(f.Worker, f.Kind) }

func fileName(worker int, kind string) string { return fmt.Sprintf("worker-%d.%s", worker, kind) }

func mergedName(kind string) string { return "merged." + kind }

// Dir returns the path of the capture's folder.
func (c *Capture) Dir() string { return c.files.Path(c.folder) }

// ReadFile returns the content of a file in the capture's folder, on disk or in memory.
func (c *Capture) ReadFile(name string) ([]byte, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return c.files.Read(c.folder + "/" + name)
}

// Load returns the captures in dir, oldest first.
func Load(dir Dir) ([]*Capture, error) {
	files, err := dir.files()
	if err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	if there, err := files.Exists("."); !there {
		return nil, fmt.Errorf("profile: %s: %w", files.Path("."), cmp.Or(err, fs.ErrNotExist))
	}
	folders, err := files.List(".")
	if err != nil {
		return nil, fmt.Errorf("profile: %w", err)
	}
	var captures []*Capture
	for _, folder := range folders {
		c := &Capture{files: files, folder: folder}
		data, err := c.ReadFile(manifestFile)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err == nil {
			err = decode(data, c)
		}
		if err != nil {
			return nil, fmt.Errorf("profile: %s/%s: %w", c.Dir(), manifestFile, err)
		}
		captures = append(captures, c)
	}
	slices.SortStableFunc(captures, func(a, b *Capture) int { return a.Started.Compare(b.Started) })
	return captures, nil
}

// Record profiles this process while f runs, as worker 0 of a capture in dir,
// with [CPU] if no recorder is given. It needs no agent or session, and its
// results are those of [Session.Capture].
func Record(ctx context.Context, dir Dir, name string, f func(context.Context) error, recorders ...Recorder) (*Capture, error) {
	recorders, err := arrange(recorders)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, captureError(name, err)
	}
	files, err := dir.create()
	if err != nil {
		return nil, captureError(name, err)
	}
	c, err := newCapture(files, name, []int{0}, map[string]int{})
	if err != nil {
		return nil, captureError(name, err)
	}
	var rec recording
	return c, c.take(ctx, func(ctx context.Context) error {
		rec.start(ctx, files, c.folder, recorders)
		c.Failures, rec.Failures = rec.Failures, nil
		return nil
	}, f, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultRecorderTimeout)
		defer cancel()
		rec.stop(ctx)
		c.add(rec.outcome)
		return nil
	})
}

// newCapture makes a capture's folder. Its first manifest is the one that is
// true if the driver dies. numbers remembers where the search for a name ended.
func newCapture(files *shareddir.Dir, name string, workers []int, numbers map[string]int) (c *Capture, err error) {
	c = &Capture{
		Version: version, Name: name, Started: time.Now(), Workers: workers,
		Error: "the capture is under way, or its driver died", files: files,
	}
	base := safeName(name)
	c.folder, numbers[base], err = reserve(files, base, numbers[base], manifestFile, encode(c))
	return c, err
}

// take runs f between start and finish, unless start fails or leaves failures
// in c, and then completes c. It does so even if f ends its goroutine.
func (c *Capture) take(ctx context.Context, start, f, finish func(context.Context) error) (err error) {
	problem := errors.New("its function did not return")
	defer func() {
		problem = errors.Join(problem, panics.Call(func() error { return finish(ctx) }))
		err = c.complete(problem)
	}()

	switch err := panics.Call(func() error { return start(ctx) }); {
	case err != nil:
		problem = fmt.Errorf("not run: %w", err)
	case len(c.Failures) > 0:
		problem = errors.New("not run, as not every recorder started")
	default:
		began := time.Now()
		defer func() { c.Elapsed = time.Since(began) }()
		problem = panics.Call(func() error { return f(ctx) })
	}
	return nil
}

func (c *Capture) add(o outcome) {
	c.Files = append(c.Files, o.Files...)
	c.Failures = append(c.Failures, o.Failures...)
}

// complete checks and merges the files, writes the manifest, and returns all
// that went wrong.
func (c *Capture) complete(problem error) error {
	slices.SortFunc(c.Files, func(a, b File) int { return cmp.Or(a.Worker-b.Worker, cmp.Compare(a.Kind, b.Kind)) })
	c.discard(c.verify)
	problem = errors.Join(problem, c.mergeAll())
	slices.SortStableFunc(c.Failures, func(a, b *WorkerError) int { return a.Worker - b.Worker })
	if c.Error = ""; problem != nil {
		c.Error = problem.Error()
	}
	problem = errors.Join(problem, c.files.Replace(c.folder+"/"+manifestFile, encode(c)))

	switch failures := workerErrors(c.Failures); {
	case len(failures) > 0 && problem != nil:
		return captureError(c.Name, fmt.Errorf("%w; %w", problem, failures))
	case len(failures) > 0:
		return captureError(c.Name, failures)
	case problem != nil:
		return captureError(c.Name, problem)
	}
	return nil
}

// discard turns each file that fails check into a failure.
func (c *Capture) discard(check func(File) error) {
	c.Files = slices.DeleteFunc(c.Files, func(f File) bool {
		err := check(f)
		if err != nil {
			c.Failures = append(c.Failures, workerError(f.Worker, f.Kind, err))
		}
		return err != nil
	})
}

// verify checks that the driver sees the file that the worker says it wrote.
func (c *Capture) verify(f File) error {
	file, size, err := c.files.Open(c.folder + "/" + f.Name())
	if err != nil {
		return err
	}
	if size != f.Bytes {
		err = fmt.Errorf("the worker wrote %d bytes, and the driver sees %d", f.Bytes, size)
	}
	return errors.Join(err, file.Close())
}

func captureError(name string, err error) error {
	return fmt.Errorf("profile: capture %q: %w", name, err)
}
