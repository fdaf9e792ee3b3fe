// Package listing finds the files of a dataset in an [fs.FS], given a file, a folder or a glob, and later opens them
// again, making sure that they are still the files that were listed.
package listing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// A File is one listed file.
type File struct {
	Name    string // path within the file system
	Size    int64
	Version string // changes when the file is rewritten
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
// pattern is the root); or a glob, with the syntax of [doublestar.Match] and numeric ranges such as {000..127}. A
// name that exists is never taken for a glob. Names that start with a dot or an underscore are passed over unless the
// pattern spells them out. Symbolic links are followed.
//
// Finding nothing is an error that matches [fs.ErrNotExist]. Errors carry no package prefix.
func Find(ctx context.Context, fsys fs.FS, pattern string, kind Kind) ([]File, error) {
	f := finder{fsys: Bind(ctx, fsys), kind: kind, files: map[string]File{}}
	roots, err := Match(ctx, fsys, pattern)
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		if err := f.add(ctx, root); err != nil {
			return nil, err
		}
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

func (f *finder) add(ctx context.Context, root Root) error {
	if !root.Info.IsDir() {
		if root.Named || f.accept(root.Name) {
			f.files[root.Name] = Describe(root.Name, root.Info)
		}
		return nil
	}
	return Walk(ctx, f.fsys, root.Name, Hidden, func(dir string, entries []fs.DirEntry) error {
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if !f.accept(name) {
				continue
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			f.mu.Lock()
			f.files[name] = Describe(name, info)
			f.mu.Unlock()
		}
		return nil
	})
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

// A Root is a file or folder that a pattern names or matches.
type Root struct {
	Name  string
	Info  fs.FileInfo
	Named bool // spelled out, not matched by a wildcard
}

// Match resolves a pattern, as [Find] defines it, without looking inside the folders that it matches.
func Match(ctx context.Context, fsys fs.FS, pattern string) ([]Root, error) {
	fsys = Bind(ctx, fsys)
	clean := path.Clean(pattern)
	if !fs.ValidPath(clean) {
		return nil, fmt.Errorf("path %q must be relative to the root of the file system, and stay inside it", pattern)
	}
	info, err := fs.Stat(fsys, clean)
	if err == nil {
		return []Root{{Name: clean, Info: info, Named: true}}, nil
	}
	if !isGlob(clean) {
		return nil, err
	}
	globs, err := expandRanges(clean)
	if err != nil {
		return nil, err
	}
	var roots []Root
	for _, glob := range globs {
		names := []string{glob}
		if isGlob(glob) {
			if names, err = doublestar.Glob(fsys, glob, doublestar.WithFailOnIOErrors()); err != nil {
				return nil, fmt.Errorf("glob %q: %w", pattern, err)
			}
		}
		for _, name := range names {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if revealsHidden(glob, name) {
				continue
			}
			info, err := fs.Stat(fsys, name)
			if err != nil {
				return nil, err
			}
			roots = append(roots, Root{Name: name, Info: info, Named: name == glob})
		}
	}
	return roots, nil
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[{") }

// revealsHidden reports whether name has a hidden element that only a leading wildcard of glob could have matched.
func revealsHidden(glob, name string) bool {
	for element := range strings.SplitSeq(name, "/") {
		spelled := func(g string) bool { return Hidden(g) && doublestar.MatchUnvalidated(g, element) }
		if element != "." && Hidden(element) && !slices.ContainsFunc(strings.Split(glob, "/"), spelled) {
			return true
		}
	}
	return false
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
func (emptyError) Is(target error) bool { return errors.Is(fs.ErrNotExist, target) }
