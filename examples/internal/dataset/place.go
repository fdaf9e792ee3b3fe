package dataset

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Place is a path or a URL as the formats take it: a file system, and a file, folder or glob within it.
type Place struct {
	FS   fs.FS
	Path string
	// Absolute is the whole, in a form that does not depend on the working directory.
	Absolute string
	// Close lets go of a bucket.
	Close func() error
}

// Locate interprets what a user typed.
func Locate(ctx context.Context, path string) (*Place, error) {
	if path == "" {
		return nil, errors.New("no path to a dataset was given")
	}
	if strings.Contains(path, "://") {
		return openBucket(ctx, path)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// The root is the deepest folder that exists, so that its own name is never taken for a glob.
	root := absolute
	for !isDir(root) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	within, err := filepath.Rel(root, absolute)
	if err != nil {
		return nil, err
	}
	return &Place{FS: os.DirFS(root), Path: filepath.ToSlash(within), Absolute: absolute, Close: func() error { return nil }}, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
