package listing

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// A Root is a file or folder that a pattern names or matches.
type Root struct {
	Name  string
	File  fs.DirEntry // with links followed; nil for a folder
	Named bool        // spelled out, not matched by a wildcard
}

// Match resolves a pattern, as [Find] defines it, without looking inside the folders that it matches. Roots may
// repeat, or lie inside each other.
func Match(ctx context.Context, fsys fs.FS, pattern string, hidden func(base string) bool) ([]Root, error) {
	clean := path.Clean(pattern)
	if !fs.ValidPath(clean) {
		return nil, explain(clean, fmt.Errorf("path %q must be relative to the root of the file system, and stay inside it", pattern))
	}
	roots, err := named(Bind(ctx, fsys), clean)
	if err == nil || !isGlob(clean) {
		return roots, err
	}
	patterns, err := expandRanges(clean)
	if err != nil {
		return nil, err
	}
	return gather(ctx, patterns, func(ctx context.Context, pattern string) ([]Root, error) {
		if !isGlob(pattern) {
			return named(Bind(ctx, fsys), pattern)
		}
		roots, err := glob(ctx, fsys, pattern, hidden)
		if err != nil {
			return nil, fmt.Errorf("glob %q: %w", pattern, err)
		}
		return roots, nil
	})
}

func named(fsys fs.FS, name string) ([]Root, error) {
	info, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return []Root{{Name: name, Named: true}}, nil
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a pipe or a device, and a dataset must be readable more than once: save it to a file", name)
	}
	return []Root{{Name: name, File: fs.FileInfoToDirEntry(info), Named: true}}, nil
}

// Folders returns the names of the roots that are folders, sorted and distinct.
func Folders(roots []Root) []string {
	var dirs []string
	for _, root := range roots {
		if root.File == nil {
			dirs = append(dirs, root.Name)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
