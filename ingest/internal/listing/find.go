// Package listing finds the files of a dataset in an [fs.FS], given a file, a folder or a glob, and later opens them
// again, making sure that they are still the files that were listed.
package listing

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// A File is one listed file.
type File struct {
	Name    string // path within the file system
	Size    int64
	Version string // changes when the file is rewritten, and perhaps when it is copied: see [Fingerprints]

	object fs.FileInfo // if it is in a bucket
}

// A Kind describes the files that a format reads.
type Kind struct {
	// What completes "no ..." when nothing is found, as in "Parquet files (*.parquet)".
	What string
	// Accept reports whether a file, given by its base name, belongs to the dataset. It is asked about files found in
	// a folder or by a glob, never about one that was named outright. Nil accepts every file.
	Accept func(base string) bool
}

// Find lists, sorted by name, the files that pattern stands for: a file; a folder, with everything below it (the empty
// pattern is the root); or a glob, with the syntax of doublestar and numeric ranges such as {000..127}. A
// name that exists is never taken for a glob. Names that start with a dot or an underscore are passed over unless the
// pattern spells them out. Symbolic links are followed.
//
// Finding nothing is an error that matches [fs.ErrNotExist]. Errors carry no package prefix.
func Find(ctx context.Context, fsys fs.FS, pattern string, kind Kind) ([]File, error) {
	f := finder{fsys: Bind(ctx, fsys), kind: kind, files: map[string]File{}}
	roots, err := Match(ctx, fsys, pattern, Hidden)
	if err != nil {
		return nil, err
	}
	if err := f.add(ctx, roots); err != nil {
		return nil, err
	}
	if len(f.files) == 0 {
		return nil, Empty(kind.What, pattern, f.other)
	}
	return slices.SortedFunc(maps.Values(f.files), func(a, b File) int { return strings.Compare(a.Name, b.Name) }), nil
}

type finder struct {
	fsys fs.FS
	kind Kind

	mu    sync.Mutex
	files map[string]File
	other string // the first, by name, of the files that kind turned down
}

func (f *finder) add(ctx context.Context, roots []Root) error {
	for _, root := range roots {
		if root.File != nil && (root.Named || f.accept(root.Name)) {
			if err := f.keep(root.Name, root.File); err != nil {
				return err
			}
		}
	}
	return Walk(ctx, f.fsys, Folders(roots), Hidden, func(dir string, entries []fs.DirEntry) error {
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if !f.accept(name) {
				continue
			}
			if err := f.keep(name, entry); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *finder) keep(name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[name] = Describe(name, info)
	return nil
}

func (f *finder) accept(name string) bool {
	if f.kind.Accept == nil || f.kind.Accept(path.Base(name)) {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.other == "" || name < f.other {
		f.other = name
	}
	return false
}

// Hidden reports whether a base name is one that Spark, Arrow and their like leave out of a dataset: .crc files,
// _SUCCESS, _temporary.
func Hidden(base string) bool {
	return strings.HasPrefix(base, ".") || strings.HasPrefix(base, "_")
}

// Empty returns the error for a pattern that gave no files. It matches [fs.ErrNotExist]. Other, if not empty, is a
// file that was there but of the wrong kind, which is usually the best hint at what went wrong.
func Empty(what, pattern, other string) error {
	where := fmt.Sprintf("in %q", pattern)
	switch {
	case path.Clean(pattern) == ".":
		where = "in the folder"
	case isGlob(pattern):
		where = fmt.Sprintf("match %q", pattern)
	}
	if other != "" {
		where += fmt.Sprintf(" (other files are there, such as %q)", other)
	}
	return emptyError("no " + what + " " + where)
}

type emptyError string

func (e emptyError) Error() string      { return string(e) }
func (emptyError) Is(target error) bool { return target == fs.ErrNotExist }
