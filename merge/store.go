package merge

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/internal/shareddir"
)

// A Store holds checkpoints and spill files. One merge calls it from one goroutine.
type Store interface {
	// Save replaces the named file with what write writes, whole or not at all.
	Save(name string, write func(io.Writer) error) error
	// Open opens a saved file. If there is none, the error is [fs.ErrNotExist].
	Open(name string) (io.ReadCloser, error)
	// Remove removes a saved file. That there is none is no error.
	Remove(name string) error
	// Spill creates an empty spill file in dir, or in a default place if dir is empty.
	Spill(dir string) (SpillFile, error)
}

// A SpillFile is appended to, read at any offset, and gone once closed.
type SpillFile interface {
	io.WriteCloser
	io.ReaderAt
}

type disk struct{}

func (disk) Open(name string) (io.ReadCloser, error) { return os.Open(name) }

func (disk) Save(name string, write func(io.Writer) error) error {
	dir := filepath.Dir(name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := removeDrafts(name); err != nil {
		return err
	}
	draft := filepath.Join(dir, draftPrefix(name)+rand.Text())
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, removeFile(draft))
	}
	return shareddir.Disk(dir).Sync(".")
}

func (disk) Remove(name string) error {
	return errors.Join(removeDrafts(name), removeFile(name))
}

// Spill makes a file with no name, so that not even a kill leaves it behind.
// Where the system cannot, as on NFS, the file is unlinked while still empty.
func (disk) Spill(dir string) (SpillFile, error) {
	dir = cmp.Or(dir, os.TempDir())
	if f, err := createNameless(dir); err == nil {
		return f, nil
	}
	f, err := os.CreateTemp(dir, "millrace-spill-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func draftPrefix(name string) string { return "." + filepath.Base(name) + ".draft-" }

// removeDrafts removes what merges that were killed while saving name left.
func removeDrafts(name string) error {
	entries, err := os.ReadDir(filepath.Dir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix(name)) {
			err = errors.Join(err, removeFile(filepath.Join(filepath.Dir(name), entry.Name())))
		}
	}
	return err
}

func removeFile(name string) error {
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
