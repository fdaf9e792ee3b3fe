package vision

import (
	"context"
	"errors"
	"fmt"
	"image"
	"sync"

	"github.com/millrace/millrace/ingest"
)

// A Batch holds images of one size, one after another in a single buffer.
type Batch struct {
	// Pixels is nil if the options normalise, and Floats is nil otherwise.
	Pixels []uint8
	Floats []float32
	// Labels has one for each image.
	Labels []int64

	Height, Width int
	ChannelsLast  bool
}

// Len returns the number of images.
func (b *Batch) Len() int { return len(b.Labels) }

// Shape returns the dimensions of the buffer, as a tensor library wants them.
func (b *Batch) Shape() [4]int {
	if b.ChannelsLast {
		return [4]int{b.Len(), b.Height, b.Width, 3}
	}
	return [4]int{b.Len(), 3, b.Height, b.Width}
}

func (r *recipe) newBatch(n int, size image.Point) *Batch {
	b := &Batch{Labels: make([]int64, n), Height: size.Y, Width: size.X, ChannelsLast: r.ChannelsLast}
	if samples := n * 3 * size.X * size.Y; r.scalings != nil {
		b.Floats = make([]float32, samples)
	} else {
		b.Pixels = make([]uint8, samples)
	}
	return b
}

// slice returns a view of the images from lo up to hi.
func (b *Batch) slice(lo, hi int) Batch {
	view, each := *b, 3*b.Height*b.Width
	view.Labels = b.Labels[lo:hi:hi]
	if b.Floats != nil {
		view.Floats = b.Floats[lo*each : hi*each : hi*each]
	} else {
		view.Pixels = b.Pixels[lo*each : hi*each : hi*each]
	}
	return view
}

// Batches returns a batcher that decodes each image straight into its batch. If
// t or opts is wrong, [ingest.NewLoader] says so.
func Batches(t Transform, opts Options) ingest.Batcher[Image, *Batch] {
	r, err := newRecipe(t, opts)
	if err == nil && t.side() == 0 {
		err = errors.New("a batch needs a transform that gives one size")
	}
	b := &batcher{recipe: r, err: named(err), crew: newCrew()}
	if !opts.NoIndex {
		b.index = &index{budget: opts.IndexBudget}
	}
	return b
}

type batcher struct {
	*recipe
	err   error
	index *index
	crew  *crew
}

func (b *batcher) Prepare(d ingest.Dataset) error {
	b.index.expect(d)
	return b.err
}

func (*batcher) Copies() bool { return true }

func (b *batcher) New(n int) (*Batch, int64) {
	if b.err != nil {
		return new(Batch), 0
	}
	batch := b.newBatch(n, image.Pt(b.transform.side(), b.transform.side()))
	return batch, int64(len(batch.Pixels) + 4*len(batch.Floats) + 8*len(batch.Labels))
}

func (b *batcher) Put(ctx context.Context, batch *Batch, slot int, key ingest.Key, img Image) error {
	if b.err != nil {
		return b.err
	}
	r, err := b.crew.borrow(ctx)
	if err != nil {
		return err
	}
	defer b.crew.giveBack(r)
	if err := r.open(b.recipe, img, key.Seed); err != nil {
		return err
	}
	return r.render(batch.slice(slot, slot+1), b.index, key)
}

func (*batcher) Keep(batch *Batch, slots []int) *Batch {
	for i, slot := range slots {
		if to, from := batch.slice(i, i+1), batch.slice(slot, slot+1); i != slot {
			copy(to.Pixels, from.Pixels)
			copy(to.Floats, from.Floats)
			copy(to.Labels, from.Labels)
		}
	}
	return new(batch.slice(0, len(slots)))
}

// spareRenderers serve [Decode], which has no batcher to keep them.
var spareRenderers = sync.Pool{New: func() any { return new(renderer) }}

// Decode returns a batch of one image, with the pixels that a loader would give
// it. A random transform makes the same choice every time.
func Decode(img Image, t Transform, opts Options) (*Batch, error) {
	recipe, err := newRecipe(t, opts)
	if err != nil {
		return nil, named(err)
	}
	r := spareRenderers.Get().(*renderer)
	defer spareRenderers.Put(r)
	defer r.close()
	if err := r.open(recipe, img, 0); err != nil {
		return nil, named(err)
	}
	batch := recipe.newBatch(1, r.size)
	if err := r.render(*batch, nil, ingest.Key{}); err != nil {
		return nil, named(err)
	}
	return batch, nil
}

func named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("vision: %w", err)
}
