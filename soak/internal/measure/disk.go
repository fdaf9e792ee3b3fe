package measure

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/shirou/gopsutil/v3/disk"
)

// Walk calls visit with the path and size of each file under root, which may itself
// be a file or a link. What is removed during the walk is passed over.
func Walk(ctx context.Context, root string, visit func(path string, size int64)) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && filepath.Base(path) == "lost+found":
		case err != nil:
			return err
		case info != nil:
			visit(path, info.Size())
		}
		return ctx.Err()
	})
}

// ByPath splits a figure of the files under root by path, or by pattern where there are many.
func ByPath(ctx context.Context, root string, figure func(path string, size int64) float64) (Breakdown, error) {
	const batch = 20_000 // bounds the memory that a huge folder takes
	parts, limit := Breakdown{}, batch
	err := Walk(ctx, root, func(path string, size int64) {
		if value := figure(path, size); value > 0 {
			parts[path] += value
		}
		if len(parts) > limit {
			parts = generalise(parts)
			limit = 2*len(parts) + batch
		}
	})
	return generalise(parts), err
}

// Disk returns the size of the file system that holds path, or would hold it,
// and the bytes there that an ordinary user can still write.
func Disk(path string) (total, free float64, err error) {
	for {
		usage, err := disk.Usage(path)
		switch parent := filepath.Dir(path); {
		case err == nil && usage.Total == 0:
			return 0, 0, errors.ErrUnsupported // a bucket, say, mounted through FUSE
		case err == nil:
			return float64(usage.Total), float64(usage.Free), nil
		case !errors.Is(err, fs.ErrNotExist) || parent == path:
			return 0, 0, err
		default:
			path = parent
		}
	}
}
