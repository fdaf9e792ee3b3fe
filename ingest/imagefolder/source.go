package imagefolder

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"slices"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
	"github.com/millrace/millrace/ingest/vision"
)

// Unlabelled is the label of an image that is in no class.
const Unlabelled = -1

// Options says which images to read, and how to number their classes.
type Options struct {
	// Path is a file, a folder or a glob within the file system; the default is its root. For a glob, the top of the
	// tree is the folder before the first wildcard: "train/*/*.jpg" has the classes of "train" that hold a match.
	Path string
	// Classes, if set, fixes the numbering: a label is a position in this list. Pass the training set's
	// [Source.Classes] to open a validation set that may lack some. Images in a class not listed are an error.
	Classes []string
	// Extensions are those of the files to read, such as ".jpg", in any case. The default is torchvision's list, with
	// .gif, .jpe and .jfif.
	Extensions []string
	// Logger, if set, is told of images that are passed over because they lie beside the classes.
	Logger *slog.Logger
}

// A Source is a listed tree of images. It implements [ingest.Source].
type Source struct {
	fsys    fs.FS
	classes []string
	parts   []ingest.Part
	labels  []int32
}

// Open lists the images. It reads folders only, and opens no file.
func Open(ctx context.Context, fsys fs.FS, opts Options) (*Source, error) {
	t, err := list(ctx, fsys, opts)
	if err != nil {
		return nil, fmt.Errorf("imagefolder: %w", err)
	}
	s := &Source{fsys: fsys}
	if err := s.label(ctx, t, opts); err != nil {
		return nil, fmt.Errorf("imagefolder: %w", err)
	}
	return s, nil
}

// Classes returns the names of the classes, indexed by label.
func (s *Source) Classes() []string { return slices.Clone(s.classes) }

// Parts returns a part for each image, named by its path, in torchvision's order.
func (s *Source) Parts() []ingest.Part { return s.parts }

// Label returns the label of the image that is the given part, without reading it.
func (s *Source) Label(part int) int64 { return int64(s.labels[part]) }

// Read implements [ingest.Source]. A file that cannot be read is a bad record.
func (s *Source) Read(ctx context.Context, part int, from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[vision.Image], error] {
	return func(yield func(ingest.Record[vision.Image], error) bool) {
		if from > 0 {
			return
		}
		var record ingest.Record[vision.Image]
		buffer, err := listing.ReadFile(ctx, s.fsys, s.parts[part].Name, pool)
		defer buffer.Release()
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case err != nil:
			err = &ingest.RecordError{Err: err}
		default:
			record.Value = vision.Image{Data: buffer.Bytes, Label: s.Label(part)}
			record.Size = int64(len(buffer.Bytes))
		}
		yield(record, err)
	}
}
