package listing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"
)

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[{") }

// Base returns the folder that holds all that a glob can match: the elements before its first wildcard.
func Base(glob string) string {
	base, _ := doublestar.SplitPattern(path.Clean(glob))
	return base
}

// glob matches one element at a time, in all the folders matched so far at once. Given a whole pattern, doublestar
// would wait for each folder in turn, enter hidden ones, and go round loops of links.
func glob(ctx context.Context, fsys fs.FS, pattern string, hidden func(string) bool) (roots []Root, err error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, doublestar.ErrBadPattern
	}
	base, rest := doublestar.SplitPattern(pattern)
	if roots, err = named(Bind(ctx, fsys), base); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for rest != "" && err == nil {
		var element string
		element, rest = cutElement(rest)
		roots = slices.DeleteFunc(roots, func(r Root) bool { return r.File != nil })
		switch {
		case element != "**":
			roots, err = gather(ctx, Folders(roots), func(ctx context.Context, dir string) ([]Root, error) {
				return matchIn(Bind(ctx, fsys), dir, element, hidden)
			})
		case rest != "": // at the end it adds nothing, for a folder stands for all below it
			roots, err = foldersBelow(ctx, fsys, Folders(roots), hidden)
		}
	}
	return roots, err
}

// cutElement splits a glob at its first slash that is not between braces or brackets.
func cutElement(glob string) (element, rest string) {
	for i := range len(glob) {
		if glob[i] == '/' && doublestar.ValidatePattern(glob[:i]) {
			return glob[:i], glob[i+1:]
		}
	}
	return glob, ""
}

// matchIn matches an element in a folder. Hidden names match only an element that starts in the same way.
func matchIn(fsys fs.FS, dir, element string, hidden func(string) bool) (roots []Root, err error) {
	sub, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, explain(dir, err)
	}
	err = doublestar.GlobWalk(sub, element, func(name string, entry fs.DirEntry) error {
		if hidden(path.Base(name)) && !hidden(element) {
			return nil
		}
		name = path.Join(dir, name)
		switch entry = follow(fsys, path.Dir(name), entry); {
		case entry.IsDir():
			roots = append(roots, Root{Name: name})
		case entry.Type().IsRegular():
			roots = append(roots, Root{Name: name, File: entry})
		}
		return nil
	}, doublestar.WithFailOnIOErrors())
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	return roots, nil
}

func foldersBelow(ctx context.Context, fsys fs.FS, dirs []string, hidden func(string) bool) (roots []Root, err error) {
	var mu sync.Mutex
	err = Walk(ctx, fsys, dirs, hidden, func(dir string, _ []fs.DirEntry) error {
		mu.Lock()
		defer mu.Unlock()
		roots = append(roots, Root{Name: dir})
		return nil
	})
	return roots, err
}

// gather joins what find gives for each name, asking for several at once.
func gather(ctx context.Context, names []string, find func(context.Context, string) ([]Root, error)) ([]Root, error) {
	found := make([][]Root, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(walkers)
	for i, name := range names {
		if ctx.Err() != nil {
			group.Go(func() error { return context.Cause(ctx) })
			break
		}
		group.Go(func() (err error) {
			found[i], err = find(ctx, name)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}
