package dataset

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/parquet"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

// imageExtensions are the fields under which one WebDataset may keep its images, each by its type.
var imageExtensions = []string{"jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff"}

func names[Name string | []byte, V any](fields iter.Seq2[Name, V]) []string {
	var names []string
	for name := range fields {
		names = append(names, string(name))
	}
	return names
}

func encoded(data []byte, err error) (vision.Image, error) { return vision.Image{Data: data}, err }

func openTFRecord(ctx context.Context, place *Place, spec *Spec) (any, error) {
	source, err := tfrecord.Open(ctx, place.FS, tfrecord.Options{Path: place.Path})
	if err != nil {
		return nil, err
	}
	return fields[tfrecord.Example]{
		names:   func(e tfrecord.Example) []string { return names(e.Features()) },
		image:   func(e tfrecord.Example, name string) (vision.Image, error) { return encoded(e.Feature(name).Bytes()) },
		integer: func(e tfrecord.Example, name string) (int64, error) { return e.Feature(name).Int64() },
		text:    func(e tfrecord.Example, name string) ([]byte, error) { return e.Feature(name).Bytes() },
	}.bind(ctx, source, spec)
}

func openWebDataset(ctx context.Context, place *Place, spec *Spec) (any, error) {
	source, err := webdataset.Open(ctx, place.FS, webdataset.Options{Path: place.Path})
	if err != nil {
		return nil, err
	}
	return fields[webdataset.Sample]{
		names: func(s webdataset.Sample) []string { return names(s.Fields()) },
		image: func(s webdataset.Sample, name string) (vision.Image, error) {
			data, err := s.Bytes(name)
			if err != nil && slices.Contains(imageExtensions, name) {
				data, err = s.Bytes(imageExtensions...)
			}
			return encoded(data, err)
		},
		integer: webdataset.Sample.Int64,
		text: func(s webdataset.Sample, name string) ([]byte, error) {
			text, err := s.Bytes(name)
			return bytes.TrimSpace(text), err
		},
	}.bind(ctx, source, spec)
}

func openMDS(ctx context.Context, place *Place, spec *Spec) (any, error) {
	source, err := mds.Open(ctx, place.FS, mds.Options{Path: place.Path})
	if err != nil {
		return nil, err
	}
	return fields[mds.Sample]{
		names:   func(s mds.Sample) []string { return names(s.Fields()) },
		image:   func(s mds.Sample, name string) (vision.Image, error) { return s.Field(name).Image() },
		integer: func(s mds.Sample, name string) (int64, error) { return s.Field(name).Int64() },
		text: func(s mds.Sample, name string) ([]byte, error) {
			text, err := s.Field(name).Text()
			return []byte(text), err
		},
	}.bind(ctx, source, spec)
}

func openParquet(ctx context.Context, place *Place, spec *Spec) (any, error) {
	opts := parquet.Options{Path: place.Path}
	columns, err := parquet.Columns(ctx, place.FS, opts)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, column := range columns {
		names = append(names, column.Name)
	}
	if err := spec.chooseFields(names); err != nil {
		return nil, err
	}
	if slices.Contains(columns, parquet.Column{Name: spec.LabelField, Type: "string"}) {
		if len(spec.Classes) == 0 {
			if spec.Classes, err = parquet.Classes(ctx, place.FS, spec.LabelField, opts); err != nil {
				return nil, fmt.Errorf("looking for the classes: %w", err)
			}
		}
		opts.Classes = map[string][]string{spec.LabelField: spec.Classes}
	}
	source, err := openPictures(ctx, place, opts, spec, names)
	if spec.LabelField == "" {
		return mapped[vision.Image]{source, unlabel}, err
	}
	return source, err
}

// openPictures reads the height and the width only if the first image turns out to be raw pixels.
func openPictures(ctx context.Context, place *Place, opts parquet.Options, spec *Spec, names []string) (ingest.Source[vision.Image], error) {
	open := func(height, width string) (ingest.Source[vision.Image], error) {
		opts.Fields = map[string]string{"Data": spec.ImageField, "Label": cmp.Or(spec.LabelField, "-"), "Height": height, "Width": width}
		return parquet.Open[vision.Image](ctx, place.FS, opts)
	}
	if height, width := usual(heightNames, names), usual(widthNames, names); height != "" && width != "" {
		if source, err := open(height, width); err == nil {
			if image, err := first(ctx, source); err == nil && raw(image) {
				return source, nil
			}
		}
	}
	return open("-", "-")
}

func unlabel(_ context.Context, _ ingest.Key, image vision.Image) (vision.Image, error) {
	image.Label = imagefolder.Unlabelled
	return image, nil
}
