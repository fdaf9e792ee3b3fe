package listing

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"
)

// A Root is a file or folder that a pattern names or matches.
type Root struct {
	Name  string
	Entry fs.DirEntry // with links followed
	Named bool        // spelled out, not matched by a wildcard
}

// Match resolves a pattern, as [Find] defines it, without looking inside the folders that it matches. Roots may
// repeat, or lie inside each other.
func Match(ctx context.Context, fsys fs.FS, pattern string, hidden func(base string) bool) ([]Root, error) {
	clean := path.Clean(pattern)
	if !fs.ValidPath(clean) {
		return nil, fmt.Errorf("path %q must be relative to the root of the file system, and stay inside it", pattern)
	}
	roots, err := named(Bind(ctx, fsys), clean)
	if err == nil || !isGlob(clean) {
		return roots, err
	}
	globs, err := expandRanges(clean)
	if err != nil {
		return nil, err
	}
	found := make([][]Root, len(globs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(walkers)
	for i, glob := range globs {
		if ctx.Err() != nil {
			group.Go(ctx.Err)
			break
		}
		group.Go(func() (err error) {
			found[i], err = match(ctx, Bind(ctx, fsys), glob, hidden)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

func named(fsys fs.FS, name string) ([]Root, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	return []Root{{Name: name, Entry: fs.FileInfoToDirEntry(info), Named: true}}, nil
}

func match(ctx context.Context, fsys fs.FS, glob string, hidden func(string) bool) ([]Root, error) {
	if !isGlob(glob) {
		return named(fsys, glob)
	}
	// A hidden element is wanted only where the glob has one that starts in the same way.
	spelled := slices.DeleteFunc(strings.Split(glob, "/"), func(g string) bool { return !hidden(g) })
	visible := func(name string) bool {
		for element := range strings.SplitSeq(name, "/") {
			matches := func(g string) bool { return doublestar.MatchUnvalidated(g, element) }
			if element != "." && hidden(element) && !slices.ContainsFunc(spelled, matches) {
				return false
			}
		}
		return true
	}
	var roots []Root
	err := doublestar.GlobWalk(fsys, glob, func(name string, entry fs.DirEntry) error {
		if !visible(name) {
			return nil
		}
		if entry = follow(fsys, path.Dir(name), entry); entry.IsDir() || entry.Type().IsRegular() {
			roots = append(roots, Root{Name: name, Entry: entry})
		}
		return ctx.Err()
	}, doublestar.WithFailOnIOErrors())
	if err != nil {
		return nil, fmt.Errorf("glob %q: %w", glob, err)
	}
	return roots, nil
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[{") }

// Base returns the folder that holds all that a glob can match: the elements before its first wildcard.
func Base(glob string) string {
	base, _ := doublestar.SplitPattern(path.Clean(glob))
	return base
}
