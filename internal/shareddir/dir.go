// Package shareddir lets processes on several machines talk through files in one directory.
//
// A [Dir] is on disk or in memory. It relies only on what NFS promises: links are exclusive, renames are atomic, and
// opening a file or directory shows what others have closed. It never relies on file times or on change
// notification. A Dir in memory touches no disk and works under testing/synctest.
//
// Names are slash-separated and relative. Files and directories are private to the user. Writing creates the
// directories on the way, but never the root, so a late writer cannot bring back a directory that was removed.
package shareddir

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// ErrLocked is returned by [Dir.Lock] when somebody else holds the lock.
var ErrLocked = errors.New("locked by another process")

// Reader reads parts of one file.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// Writer writes one file in place. Readers may see it half written.
type Writer interface {
	io.Writer
	io.WriterAt
	io.Closer
}

// store is where the files are. Its names are full paths, and its writes fail with fs.ErrNotExist if the parent
// directory is missing.
type store interface {
	open(name string) (Reader, int64, error)
	list(name string) ([]string, error)
	exists(name string) (bool, error)
	mkdir(name string, synced bool) error
	put(name string, data []byte, how manner) error
	create(name string) (Writer, error)
	claim(name, owner string) error
	owner(name string) (string, error)
	sync(name string) error
	remove(name string) error
	lock(name string) (io.Closer, error)
}

// manner is how a file is put.
type manner uint8

const (
	replace manner = 1 << iota // in place of any that is there
	durable                    // synced
	quiet                      // unseen by [Dir.Changed]
)

// Dir is a view of a shared directory. It is safe for concurrent use.
type Dir struct {
	store    store
	root     string // never created by a write
	base     string // root, or a directory under it
	unsynced bool
	fault    func(name string) error
}

// Disk returns the directory at path, which need not exist yet: see [Dir.Make].
func Disk(path string) *Dir {
	path = filepath.ToSlash(filepath.Clean(path))
	return &Dir{store: disk{}, root: path, base: path}
}

// Memory returns a new, empty directory in memory.
func Memory() *Dir {
	return &Dir{store: newMemory(), root: "/", base: "/"}
}

// Sub returns the directory name under d.
func (d *Dir) Sub(name string) *Dir {
	sub := *d
	sub.base = d.Path(name)
	return &sub
}

// Rooted returns a view of d whose writes do not create d itself.
func (d *Dir) Rooted() *Dir {
	rooted := *d
	rooted.root = d.base
	return &rooted
}

// Unsynced returns a view of d whose writes are as atomic and as visible, but may not survive a power cut. It is for
// signals, which mean nothing once their writer is gone.
func (d *Dir) Unsynced() *Dir {
	view := *d
	view.unsynced = true
	return &view
}

// WithFault returns a view of d that calls fault with the full path before each write, and fails with its error.
// Fakes use it for a full disk, and to cut off a process that they have killed.
func (d *Dir) WithFault(fault func(path string) error) *Dir {
	view := *d
	view.fault = func(path string) error {
		if err := d.check(path); err != nil {
			return err
		}
		return fault(path)
	}
	return &view
}

// OnDisk reports whether [Dir.Path] gives paths that other programs can open.
func (d *Dir) OnDisk() bool { return d.store == disk{} }

// Path returns the full path of name.
func (d *Dir) Path(name string) string { return path.Join(d.base, name) }

// Make creates the directory name ("." for d itself) and all that lead to it, the root included.
func (d *Dir) Make(name string) error { return d.mkdirs(d.Path(name), "") }

// Open opens a file and returns its size. If there is none, the error is fs.ErrNotExist.
func (d *Dir) Open(name string) (Reader, int64, error) { return d.store.open(d.Path(name)) }

// Read returns the content of a file. If there is none, the error is fs.ErrNotExist.
func (d *Dir) Read(name string) ([]byte, error) {
	r, size, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, size)
	n, err := r.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// Exists reports whether there is a file, claim or directory of that name.
func (d *Dir) Exists(name string) (bool, error) { return d.store.exists(d.Path(name)) }

// List returns the sorted names in a directory, less those that start with a dot. A missing directory is empty.
func (d *Dir) List(name string) ([]string, error) {
	names, err := d.store.list(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names = slices.DeleteFunc(names, func(n string) bool { return strings.HasPrefix(n, ".") })
	slices.Sort(names)
	return names, err
}

// Commit writes a file that appears whole or not at all, and never changes. The first commit of a name wins; the
// others get fs.ErrExist.
func (d *Dir) Commit(name string, data []byte) error {
	return d.put(name, data, 0)
}

// Replace writes a file so that readers see either the old content or the new.
func (d *Dir) Replace(name string, data []byte) error {
	return d.put(name, data, replace)
}

func (d *Dir) put(name string, data []byte, how manner) error {
	if !d.unsynced {
		how |= durable
	}
	return d.write(name, func(full string) error { return d.store.put(full, data, how) })
}

// Create starts an empty file to be written in place, such as a log. Other machines see it once it is closed, if not
// sooner. On disk the Writer is an *os.File.
func (d *Dir) Create(name string) (Writer, error) {
	var w Writer
	err := d.write(name, func(full string) (err error) {
		w, err = d.store.create(full)
		return err
	})
	if err != nil || d.fault == nil {
		return w, err
	}
	return faultyWriter{w, d, d.Path(name)}, nil
}

// Claim gives name to owner, a short text, unless it has an owner already, and returns the one that it has now.
// It is much cheaper than a commit, and survives a power cut only after [Dir.Sync].
func (d *Dir) Claim(name, owner string) (string, error) {
	err := d.write(name, func(full string) error { return d.store.claim(full, owner) })
	if errors.Is(err, fs.ErrExist) {
		return d.Owner(name)
	}
	return owner, err
}

// Owner returns who has claimed name. If nobody has, the error is fs.ErrNotExist.
func (d *Dir) Owner(name string) (string, error) { return d.store.owner(d.Path(name)) }

// Sync makes the claims in a directory survive a power cut.
func (d *Dir) Sync(name string) error { return d.store.sync(d.Path(name)) }

// Remove removes a file, or a directory ("." for d itself) with all in it. What is missing is no error.
func (d *Dir) Remove(name string) error {
	if err := d.check(d.Path(name)); err != nil && !errors.Is(err, syscall.ENOSPC) { // Removing needs no room.
		return err
	}
	return d.store.remove(d.Path(name))
}

// Lock takes the lock of that name or returns [ErrLocked]. It is held until it is closed or the process ends. Some
// mounts keep locks to one machine, so use it to refuse a mistake, and commits to stay correct.
func (d *Dir) Lock(name string) (io.Closer, error) {
	var held io.Closer
	err := d.write(name, func(full string) (err error) {
		held, err = d.store.lock(full)
		return err
	})
	return held, err
}

// write runs do, and runs it again after making the parent directory if that was missing.
func (d *Dir) write(name string, do func(full string) error) error {
	full := d.Path(name)
	if err := d.check(full); err != nil {
		return err
	}
	err := do(full)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.mkdirs(path.Dir(full), d.root); err != nil {
		return err
	}
	return do(full)
}

// mkdirs makes dir and its parents, up to but not including stop.
func (d *Dir) mkdirs(dir, stop string) error {
	if dir == stop || dir == path.Dir(dir) {
		return nil
	}
	if err := d.check(dir); err != nil {
		return err
	}
	err := d.store.mkdir(dir, !d.unsynced)
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.mkdirs(path.Dir(dir), stop); err != nil {
			return err
		}
		err = d.store.mkdir(dir, !d.unsynced)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (d *Dir) check(full string) error {
	if d.fault == nil {
		return nil
	}
	return d.fault(full)
}

type faultyWriter struct {
	Writer
	dir  *Dir
	path string
}

func (w faultyWriter) Write(p []byte) (int, error) {
	if err := w.dir.check(w.path); err != nil {
		return 0, err
	}
	return w.Writer.Write(p)
}

func (w faultyWriter) WriteAt(p []byte, off int64) (int, error) {
	if err := w.dir.check(w.path); err != nil {
		return 0, err
	}
	return w.Writer.WriteAt(p, off)
}
