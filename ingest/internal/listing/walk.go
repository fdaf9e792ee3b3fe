package listing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sync/errgroup"
)

const (
	// walkers is how many folders are read at once. Listing waits on a disk or a network, so it exceeds the CPUs.
	walkers = 16
	// maxDepth ends a loop of links in a file system whose files have no identity to compare.
	maxDepth = 64
)

// Walk calls visit, concurrently and in no order, for each root and each folder below it, with the folder's regular files
// in no order. It leaves out the names that skip reports, follows symbolic links, and does not enter a folder that it
// is already inside. A link that leads nowhere counts as a file, whose Info fails.
func Walk(ctx context.Context, fsys fs.FS, roots []string, skip func(base string) bool,
	visit func(dir string, files []fs.DirEntry) error,
) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(walkers)
	w := walker{fsys: Bind(ctx, fsys), skip: skip, visit: visit, group: group}
	for _, root := range roots {
		group.Go(func() error { return w.walk(ctx, &folder{name: root}) })
	}
	return group.Wait()
}

type walker struct {
	fsys  fs.FS
	skip  func(string) bool
	visit func(string, []fs.DirEntry) error
	group *errgroup.Group
}

type folder struct {
	name   string
	info   fs.FileInfo
	parent *folder
	depth  int
}

func (w *walker) walk(ctx context.Context, dir *folder) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if dir.depth > maxDepth {
		return fmt.Errorf("%s: folders are nested more than %d deep", dir.name, maxDepth)
	}
	entries, err := w.read(dir)
	if errors.Is(err, errLoop) {
		return nil
	} else if err != nil {
		return explain(dir.name, err)
	}
	files := entries[:0]
	for _, entry := range entries {
		if w.skip(entry.Name()) {
			continue
		}
		switch entry = follow(w.fsys, dir.name, entry); {
		case entry.Type().IsRegular():
			files = append(files, entry)
		case entry.IsDir():
			child := &folder{name: path.Join(dir.name, entry.Name()), parent: dir, depth: dir.depth + 1}
			descend := func() error { return w.walk(ctx, child) }
			if !w.group.TryGo(descend) {
				if err := descend(); err != nil {
					return err
				}
			}
		}
	}
	return w.visit(dir.name, files)
}

var errLoop = errors.New("the folder is one of its own ancestors")

// read returns a folder's entries. It goes through Open because [fs.ReadDir] sorts, which callers do better themselves.
func (w *walker) read(dir *folder) ([]fs.DirEntry, error) {
	if _, ok := w.fsys.(bucket); ok {
		return fs.ReadDir(w.fsys, dir.name) // it has no links, and Open would cost two more requests
	}
	f, err := w.fsys.Open(dir.name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if dir.info, err = f.Stat(); err != nil {
		return nil, err
	}
	for above := dir.parent; above != nil; above = above.parent {
		if os.SameFile(above.info, dir.info) {
			return nil, errLoop
		}
	}
	if d, ok := f.(fs.ReadDirFile); ok {
		return d.ReadDir(-1)
	}
	return fs.ReadDir(w.fsys, dir.name)
}

func follow(fsys fs.FS, dir string, entry fs.DirEntry) fs.DirEntry {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry
	}
	info, err := fs.Stat(fsys, path.Join(dir, entry.Name()))
	return link{name: entry.Name(), target: info, err: err}
}

// A link is a symbolic link that passes for its target.
type link struct {
	name   string
	target fs.FileInfo
	err    error
}

func (l link) Name() string               { return l.name }
func (l link) IsDir() bool                { return l.Type().IsDir() }
func (l link) Info() (fs.FileInfo, error) { return l.target, l.err }

func (l link) Type() fs.FileMode {
	if l.err != nil {
		return 0
	}
	return l.target.Mode().Type()
}
