package listing

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"golang.org/x/sync/errgroup"
)

// A fingerprint is of a file's two ends, and of so little that every rank can take it of every file. The head holds a
// tar's first header or the first offsets of an MDS shard; the tail holds the checksum of a last TFRecord, or of a
// whole compressed file.
const (
	fingerprintHead = 1024
	fingerprintTail = 64
)

// Fingerprints returns, for each file, a version that is the same for every copy of it, unlike its time of
// modification. A bucket's objects have one already. A file that cannot be read gets none, and is left for its reader
// to report.
func Fingerprints(ctx context.Context, fsys fs.FS, files []File) ([]string, error) {
	prints := make([]string, len(files))
	var group errgroup.Group
	group.SetLimit(walkers)
	for i, file := range files {
		if _, ok := fsys.(bucket); ok {
			prints[i] = file.Version
			continue
		}
		group.Go(func() error {
			if ctx.Err() == nil {
				prints[i] = fingerprint(fsys, file)
			}
			return context.Cause(ctx)
		})
	}
	return prints, group.Wait()
}

func fingerprint(fsys fs.FS, file File) string {
	f, err := fsys.Open(file.Name)
	if err != nil {
		return ""
	}
	defer f.Close()
	ends := make([]byte, min(file.Size, fingerprintHead), fingerprintHead+fingerprintTail)
	if _, err := io.ReadFull(f, ends); err != nil {
		return ""
	}
	if at, ok := f.(io.ReaderAt); ok && file.Size > fingerprintHead {
		ends = ends[:cap(ends)]
		if n, _ := at.ReadAt(ends[fingerprintHead:], file.Size-fingerprintTail); n < fingerprintTail {
			return ""
		}
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(ends))
}
