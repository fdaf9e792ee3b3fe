package shareddir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

type disk struct{}

// fresh runs look, and once more if its answer may have come from an NFS client's cache. Such a client remembers
// that a name is missing until it next checks the directory, which opening the directory makes it do.
func fresh[T any](name string, look func(string) (T, error)) (T, error) {
	v, err := look(name)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
		return v, err
	}
	if revalidate(filepath.Dir(name)) {
		return look(name)
	}
	return v, err
}

// revalidate opens dir, looking its own name up afresh if need be, and reports whether it is there.
func revalidate(dir string) bool {
	if dir == filepath.Dir(dir) {
		return true
	}
	f, err := fresh(dir, os.Open)
	return err == nil && f.Close() == nil
}

func (disk) open(name string) (Reader, int64, error) {
	f, err := fresh(name, os.Open)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

func (disk) list(name string) ([]string, error) {
	f, err := fresh(name, os.Open)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

func (disk) exists(name string) (bool, error) {
	_, err := fresh(name, os.Lstat)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d disk) mkdir(name string, synced bool) error {
	if err := os.Mkdir(name, 0o700); err != nil || !synced {
		return err
	}
	return d.sync(filepath.Dir(name))
}

func (d disk) put(name string, data []byte, how manner) error {
	dir := filepath.Dir(name)
	f, err := os.CreateTemp(dir, ".tmp-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // Gone after a rename; otherwise a leftover is hidden and harmless.
	_, err = f.Write(data)
	if err == nil && how&durable != 0 {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if how&replace != 0 {
		err = os.Rename(f.Name(), name)
	} else if err = os.Link(f.Name(), name); err != nil && sameFile(f.Name(), name) {
		err = nil // NFS reports failure when it repeats a link whose first reply was lost.
	}
	if err != nil || how&durable == 0 {
		return err
	}
	return d.sync(dir)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := fresh(b, os.Stat)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (disk) create(name string) (Writer, error) {
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
}

// A symbolic link is made exclusively, together with its content, in one call.
func (disk) claim(name, owner string) error { return os.Symlink(owner, name) }

func (disk) owner(name string) (string, error) { return fresh(name, os.Readlink) }

func (disk) sync(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) { // Some network file systems cannot sync a directory.
		return err
	}
	return nil
}

func (disk) remove(name string) error { return os.RemoveAll(name) }

func (disk) lock(name string) (io.Closer, error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(name, flock.SetFlag(os.O_CREATE|os.O_RDWR))
	switch ok, err := lock.TryLock(); {
	case errors.Is(err, errors.ErrUnsupported): // Lustre, unless mounted with flock.
		return lock, nil
	case err != nil:
		return nil, err
	case !ok:
		return nil, ErrLocked
	}
	return lock, nil
}
