package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace/millrace/cluster/internal/janitor"
	"github.com/millrace/millrace/cluster/internal/sim"
	"github.com/millrace/millrace/internal/shareddir"
)

// openStore returns the job directory at dir, which is on disk unless the backend simulates its storage.
func openStore(backend Backend, dir string) (store, error) {
	if root := sim.Root(backend); root != nil {
		return store{root.Sub(path.Join("/", filepath.ToSlash(dir))).Rooted()}, nil
	}
	abs, err := filepath.Abs(dir)
	return store{shareddir.Disk(abs)}, err
}

func newID() string { return "j" + strings.ToLower(rand.Text()[:15]) }

// tenancy is a driver's hold on a job directory.
type tenancy struct {
	store
	temporary bool
	lock      io.Closer
	janitor   *janitor.Janitor // of a temporary directory on disk
}

// occupy makes the job directory, or a temporary one if dir is empty, and locks it.
func occupy(backend Backend, dir string) (_ *tenancy, err error) {
	t := &tenancy{temporary: dir == ""}
	if t.temporary {
		dir = filepath.Join(os.TempDir(), "millrace-"+newID())
	}
	if t.store, err = openStore(backend, dir); err != nil {
		return nil, prefixed(err)
	}
	if t.temporary && t.OnDisk() {
		t.janitor = janitor.Hire(t.Path("."))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, t.Close())
		}
	}()
	if err := t.Make("."); err != nil {
		return nil, prefixed(err)
	}
	if err := t.checkVacant(); err != nil {
		return nil, err
	}
	if t.lock, err = t.Lock(lockFile); errors.Is(err, shareddir.ErrLocked) {
		return nil, fmt.Errorf("%w: %s", ErrHasDriver, t.Path("."))
	}
	return t, prefixed(err)
}

// checkVacant refuses a directory with somebody's files in it, which Remove would delete with the job.
func (s store) checkVacant() error {
	if !s.OnDisk() {
		return nil
	}
	entries, err := os.ReadDir(s.Path("."))
	if err != nil {
		return prefixed(err)
	}
	stranger := ""
	for _, e := range entries {
		switch name := e.Name(); {
		case name == manifestFile:
			return nil
		case name != lockFile && name != "lost+found" && name != ".DS_Store" && !strings.HasPrefix(name, ".tmp-"):
			stranger = name
		}
	}
	if stranger != "" {
		return fmt.Errorf("%w: %s holds %q, and no job", ErrOtherJob, s.Path("."), stranger)
	}
	return nil
}

func (t *tenancy) Close() (err error) {
	if t.lock != nil {
		err = t.lock.Close()
	}
	if t.temporary {
		err = errors.Join(err, t.destroy(context.Background()))
	}
	if t.janitor != nil {
		err = errors.Join(err, t.janitor.Sweep())
	}
	return prefixed(err)
}

// destroy deletes the job directory. Processes may write to it until they see that it is going.
func (s store) destroy(ctx context.Context) error {
	began := time.Now()
	return shareddir.Poll(ctx, longestPoll, func() (bool, error) {
		err := s.Remove(".")
		if errors.Is(err, fs.ErrExist) && time.Since(began) < grace { // that is, not empty
			return false, nil
		}
		return true, err
	})
}
