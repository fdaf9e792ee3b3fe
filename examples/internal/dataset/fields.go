package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/vision"
)

// The usual names, in order of preference.
var (
	imageNames  = []string{"image", "image/encoded", "jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "img"}
	labelNames  = []string{"label", "image/class/label", "cls"}
	heightNames = []string{"height", "image/height"}
	widthNames  = []string{"width", "image/width"}
)

// usual returns the first of the usual names that is among names, or "".
func usual(usual, names []string) string {
	for _, name := range usual {
		if slices.Contains(names, name) {
			return name
		}
	}
	return ""
}

// chooseFields fills in the fields of s from the names that the data has.
func (s *Spec) chooseFields(names []string) error {
	s.ImageField = cmp.Or(s.ImageField, usual(imageNames, names))
	s.LabelField = cmp.Or(s.LabelField, usual(labelNames, names))
	if s.ImageField == "" {
		return fmt.Errorf("none of the fields %q has a usual name for an image: give -image-field", names)
	}
	return nil
}

// raw reports whether an image's data is pixels. Encoded files often have a height and a width beside them too.
func raw(image vision.Image) bool {
	return len(image.Data) > 0 && len(image.Data) == 3*image.Height*image.Width
}

// first returns the first record that can be read.
func first[T any](ctx context.Context, source ingest.Source[T]) (record T, err error) {
	for record, readErr := range ingest.Records(ctx, source) {
		if readErr == nil {
			return record, nil
		}
		err = cmp.Or(err, readErr)
	}
	return record, cmp.Or(err, errors.New("there are no records"))
}

// fields is how to read the records of a format in which each says what fields it has.
type fields[T any] struct {
	names   func(T) []string
	image   func(T, string) (vision.Image, error)
	integer func(T, string) (int64, error)
	text    func(T, string) ([]byte, error)
}

// bind completes spec by the first record of source.
func (f fields[T]) bind(ctx context.Context, source ingest.Source[T], spec *Spec) (mapped[T], error) {
	sample, err := first(ctx, source)
	if err != nil {
		return mapped[T]{}, err
	}
	if err := spec.chooseFields(f.names(sample)); err != nil {
		return mapped[T]{}, err
	}
	picture, err := f.pictures(sample, spec.ImageField)
	if err != nil {
		return mapped[T]{}, err
	}
	label, err := f.labels(ctx, source, sample, spec)
	if err != nil {
		return mapped[T]{}, err
	}
	return mapped[T]{source, func(_ context.Context, _ ingest.Key, record T) (vision.Image, error) {
		image, err := picture(record)
		if err == nil {
			image.Label, err = label(record)
		}
		return image, err
	}}, nil
}

func (f fields[T]) pictures(sample T, field string) (func(T) (vision.Image, error), error) {
	heightField, widthField := usual(heightNames, f.names(sample)), usual(widthNames, f.names(sample))
	sized := func(record T) (vision.Image, error) {
		image, err := f.image(record, field)
		height, heightErr := f.integer(record, heightField)
		width, widthErr := f.integer(record, widthField)
		image.Height, image.Width = int(height), int(width)
		return image, cmp.Or(err, heightErr, widthErr)
	}
	if image, err := sized(sample); err == nil && raw(image) {
		return sized, nil
	}
	_, err := f.image(sample, field)
	return func(record T) (vision.Image, error) { return f.image(record, field) }, err
}

func (f fields[T]) labels(ctx context.Context, source ingest.Source[T], sample T, spec *Spec) (func(T) (int64, error), error) {
	field := spec.LabelField
	if field == "" {
		return func(T) (int64, error) { return imagefolder.Unlabelled, nil }, nil
	}
	if len(spec.Classes) == 0 {
		_, notInteger := f.integer(sample, field)
		if _, notText := f.text(sample, field); notInteger == nil || notText != nil {
			return func(record T) (int64, error) { return f.integer(record, field) }, notInteger
		}
		if spec.Classes = f.classes(ctx, source, field); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	numbers := map[string]int64{}
	for i, class := range spec.Classes {
		numbers[class] = int64(i)
	}
	return func(record T) (int64, error) {
		class, err := f.text(record, field)
		label, ok := numbers[string(class)]
		if err == nil && !ok {
			err = fmt.Errorf("the label %q is none of the %d classes", class, len(numbers))
		}
		return label, err
	}, nil
}

// classes returns the distinct texts of a field. It leaves bad records for the loader to report.
func (f fields[T]) classes(ctx context.Context, source ingest.Source[T], field string) []string {
	seen := map[string]bool{}
	for record, err := range ingest.Records(ctx, source) {
		if err != nil {
			continue
		}
		if class, err := f.text(record, field); err == nil {
			seen[string(class)] = true
		}
	}
	return slices.Sorted(maps.Keys(seen))
}
