// Package dataset opens the labelled images that the examples' -data and -format flags name, in any of the five
// formats, on disk or in a bucket.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

// The values of -format.
const (
	Folder     = "folder"
	Parquet    = "parquet"
	TFRecord   = "tfrecord"
	WebDataset = "webdataset"
	MDS        = "mds"
)

// Formats lists the values of -format.
var Formats = []string{Folder, Parquet, TFRecord, WebDataset, MDS}

// CheckFormat returns an error unless format is one of [Formats].
func CheckFormat(format string) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("format %q is none of %s", format, strings.Join(Formats, ", "))
	}
	return nil
}

// A Spec says where a dataset is, and how to read it. It is plain data, fit to send to a worker.
type Spec struct {
	Path       string   // a file, a folder or a glob, on disk or as a bucket's URL
	Format     string   // the default is a folder
	ImageField string   // the default is the first of the usual names that the data has
	LabelField string   // likewise; without one, images are unlabelled
	Classes    []string // numbers the labels if they are text; the default is all that there are, sorted
}

// Flags declares -data, -format, -image-field and -label-field.
func (s *Spec) Flags(flags *flag.FlagSet) {
	flags.StringVar(&s.Path, "data", s.Path, "read the file, folder, glob or bucket URL at `PATH`")
	flags.StringVar(&s.Format, "format", s.Format, "the data's format `F`: "+strings.Join(Formats, ", "))
	flags.StringVar(&s.ImageField, "image-field", s.ImageField, "the `NAME` of the image's field (default image, image/encoded or jpg)")
	flags.StringVar(&s.LabelField, "label-field", s.LabelField, "the `NAME` of the label's field (default label, image/class/label or cls)")
}

// A Dataset is open labelled images.
type Dataset struct {
	// Spec is the one that was opened, with its defaults filled in, so that opening it again, from any working
	// directory, gives the same labels without a scan for them.
	Spec Spec

	place  *Place
	source any // an ingest.Source[vision.Image], or a mapped
}

// mapped is a source, and the function that finds the image in one of its records.
type mapped[T any] struct {
	source ingest.Source[T]
	image  func(context.Context, ingest.Key, T) (vision.Image, error)
}

// Open lists a dataset, and looks at its first record for the fields. If the labels are text, and spec has no classes,
// it reads all the labels.
func Open(ctx context.Context, spec Spec) (*Dataset, error) {
	spec.Format = cmp.Or(spec.Format, Folder)
	if err := CheckFormat(spec.Format); err != nil {
		return nil, err
	}
	place, err := Locate(ctx, spec.Path)
	if err != nil {
		return nil, err
	}
	d := &Dataset{Spec: spec, place: place}
	d.Spec.Path = place.Absolute
	switch spec.Format {
	case Folder:
		d.source, err = imagefolder.Open(ctx, place.FS, imagefolder.Options{Path: place.Path, Classes: spec.Classes})
	case Parquet:
		d.source, err = openParquet(ctx, place, &d.Spec)
	case TFRecord:
		d.source, err = openTFRecord(ctx, place, &d.Spec)
	case WebDataset:
		d.source, err = openWebDataset(ctx, place, &d.Spec)
	case MDS:
		d.source, err = openMDS(ctx, place, &d.Spec)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", spec.Path, err), place.Close())
	}
	return d, nil
}

// Close lets go of the dataset's bucket, if it has one.
func (d *Dataset) Close() error { return d.place.Close() }

// NewLoader returns a loader of d's images. With [ingest.Slices] as the batcher they stay undecoded.
func NewLoader[B any](d *Dataset, batcher ingest.Batcher[vision.Image, B], opts ingest.Options) (*ingest.Loader[B], error) {
	switch s := d.source.(type) {
	case mapped[tfrecord.Example]:
		return ingest.NewLoader(s.source, ingest.Map(s.image, batcher), opts)
	case mapped[webdataset.Sample]:
		return ingest.NewLoader(s.source, ingest.Map(s.image, batcher), opts)
	case mapped[mds.Sample]:
		return ingest.NewLoader(s.source, ingest.Map(s.image, batcher), opts)
	case mapped[vision.Image]:
		return ingest.NewLoader(s.source, ingest.Map(s.image, batcher), opts)
	default:
		return ingest.NewLoader(s.(ingest.Source[vision.Image]), batcher, opts)
	}
}
