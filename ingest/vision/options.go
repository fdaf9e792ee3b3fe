package vision

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace/millrace/ingest/internal/colour"
)

// defaultMaxPixels is the default limit on an image's width times its height. A
// 200-megapixel photo is within it.
const defaultMaxPixels = 1 << 28

// Options configures [Batches] and [Decode]. The zero value gives upright images
// as bytes, channels first.
type Options struct {
	// ChannelsLast lays an image out as height, width, channel. The default is
	// channel, height, width.
	ChannelsLast bool
	// Normalize, if set, gives [Batch.Floats] and not [Batch.Pixels].
	Normalize Normalization
	// IgnoreOrientation uses pixels as they are stored, whatever the file's Exif
	// data says, as torchvision and TensorFlow do.
	IgnoreOrientation bool
	// MaxPixels refuses a larger image, with [ingest.ErrTooLarge], before anything
	// is allocated for it. The default is 2^28.
	MaxPixels int64

	// IndexBudget is the size of the index, in bytes, all of it taken at the first
	// JPEG file. It is apart from the loader's budget. The default is about 2% of
	// the dataset's size, and 128 MiB at most. A dataset that outgrows it gets a
	// sparser index, and then only some of its records get one.
	IndexBudget int64
	// NoIndex does without the index, so that every epoch runs as the first does.
	NoIndex bool
}

// A Normalization turns a sample v of channel c into (v/255 - Mean[c]) / Std[c].
type Normalization struct {
	Mean, Std [3]float32
}

// ImageNet returns the normalisation that torchvision's pretrained models expect.
func ImageNet() Normalization {
	return Normalization{Mean: [3]float32{0.485, 0.456, 0.406}, Std: [3]float32{0.229, 0.224, 0.225}}
}

// A recipe is a transform and options, checked and worked out. It never changes.
type recipe struct {
	Options
	transform Transform
	// scalings has one for each plane of the output: three, or one with the
	// channels last. It is empty if the output is bytes.
	scalings []*colour.Scaling
}

func newRecipe(t Transform, opts Options) (*recipe, error) {
	switch {
	case t == nil:
		return nil, errors.New("no transform")
	case opts.MaxPixels < 0 || opts.IndexBudget < 0:
		return nil, errors.New("MaxPixels and IndexBudget cannot be negative")
	}
	opts.MaxPixels = cmp.Or(opts.MaxPixels, defaultMaxPixels)
	scalings, err := opts.Normalize.scalings(opts.ChannelsLast)
	return &recipe{opts, t, scalings}, cmp.Or(t.check(), err)
}

func (n Normalization) scalings(channelsLast bool) ([]*colour.Scaling, error) {
	if n == (Normalization{}) {
		return nil, nil
	}
	var factor, offset [3]float32
	var planes []*colour.Scaling
	for c, std := range n.Std {
		if !(std > 0) {
			return nil, fmt.Errorf("standard deviations %v: want three above zero", n.Std)
		}
		f, o := 1/(255*std), -n.Mean[c]/std
		factor[c], offset[c] = f, o
		planes = append(planes, colour.NewScaling([3]float32{f, f, f}, [3]float32{o, o, o}))
	}
	if channelsLast {
		return []*colour.Scaling{colour.NewScaling(factor, offset)}, nil
	}
	return planes, nil
}
