package vision

import (
	"bytes"
	"fmt"
	"image"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/colour"
	"github.com/millrace/millrace/ingest/internal/exif"
	"github.com/millrace/millrace/ingest/internal/jpeg"
	"github.com/millrace/millrace/ingest/internal/png"
	"github.com/millrace/millrace/ingest/internal/resample"
	"github.com/millrace/millrace/ingest/internal/scratch"
)

// A renderer takes one image at a time from its bytes to its slot in a batch,
// and keeps its memory for the next.
type renderer struct {
	jpeg      jpeg.Decoder
	png       png.Decoder
	converter colour.Converter
	resizer   resample.Resizer
	rgb       []byte // of a band
	// Planes pass back and forth between these two on their way to the slot.
	front, back []byte
	planes      [3]resample.Plane
	points      []byte // a new entry for the index

	job
}

// job is what is known about the image in hand.
type job struct {
	*recipe
	img    Image
	format *format         // nil for JPEG, PNG and raw pixels
	model  colour.Model    // of a JPEG file
	size   image.Point     // of the output
	inside image.Rectangle // the part of the output that is not border
	view   resample.View   // from the stored pixels to that part

	// What start made of an image that is not JPEG: one or the other.
	whole []resample.Plane
	webp  []colour.Component
}

// close forgets the image in hand.
func (r *renderer) close() {
	r.jpeg.Close()
	r.png.Close()
	r.job, r.planes = job{}, [3]resample.Plane{}
}

func (img Image) isRaw() bool { return img.Height != 0 || img.Width != 0 }

func (img Image) startsWith(magic string) bool { return bytes.HasPrefix(img.Data, []byte(magic)) }

// open reads an image's header, and works out which of its pixels are needed.
func (r *renderer) open(recipe *recipe, img Image, seed uint64) error {
	r.job = job{recipe: recipe, img: img}
	stored, orientation, err := r.readHeader()
	if err != nil {
		return err
	}
	if stored.X < 1 || stored.Y < 1 {
		return fmt.Errorf("an image of %dx%d has no pixels", stored.X, stored.Y)
	}
	if int64(stored.X) > r.MaxPixels/int64(stored.Y) {
		return fmt.Errorf("%dx%d is more than %d pixels: %w", stored.X, stored.Y, r.MaxPixels, ingest.ErrTooLarge)
	}
	if img.isRaw() && len(img.Data) != 3*stored.X*stored.Y {
		return fmt.Errorf("raw RGB of %dx%d takes %d bytes, not %d", stored.X, stored.Y, 3*stored.X*stored.Y, len(img.Data))
	}
	if r.IgnoreOrientation {
		orientation = exif.Orientation{}
	}
	return r.chooseView(stored, orientation, seed)
}

func (r *renderer) readHeader() (size image.Point, o exif.Orientation, err error) {
	switch data := r.img.Data; {
	case r.img.isRaw():
		return image.Pt(r.img.Width, r.img.Height), o, nil
	case r.img.startsWith(jpeg.Magic):
		h, err := r.jpeg.Open(data)
		r.model = h.Model
		return image.Pt(h.Width, h.Height), exif.FromTIFF(h.Exif), err
	case r.img.startsWith(png.Magic):
		h, err := r.png.Open(data)
		return image.Pt(h.Width, h.Height), exif.FromTIFF(h.Exif), err
	default:
		if r.format, err = formatOf(data); err != nil {
			return size, o, err
		}
		return r.format.readHeader(data)
	}
}

// chooseView applies the transform to the upright image, and restates the result
// in terms of the stored one.
func (j *job) chooseView(stored image.Point, o exif.Orientation, seed uint64) error {
	upright := stored
	if o.Transpose {
		upright = image.Pt(stored.Y, stored.X)
	}
	v, err := j.transform.view(upright, seed)
	if err != nil {
		return err
	}
	j.size = image.Pt(v.X.N, v.Y.N)
	j.inside.Min.X, j.inside.Max.X = trimBorder(&v.X)
	j.inside.Min.Y, j.inside.Max.Y = trimBorder(&v.Y)
	if o.Transpose {
		v = resample.View{X: v.Y, Y: v.X, Transposed: true}
	}
	if o.MirrorX {
		v.X = v.X.Mirror(stored.X)
	}
	if o.MirrorY {
		v.Y = v.Y.Mirror(stored.Y)
	}
	j.view = v
	return nil
}

// trimBorder confines a to the scaled image, and returns the outputs that remain.
func trimBorder(a *resample.Axis) (lo, hi int) {
	lo, hi = max(0, -a.From), min(a.N, a.Scaled-a.From)
	a.From, a.N = a.From+lo, hi-lo
	return lo, hi
}

// render fills slot, a batch of one, with the open image.
func (r *renderer) render(slot Batch, index *index, key ingest.Key) error {
	if err := r.start(index, key); err != nil {
		return err
	}
	slot.Labels[0] = r.img.Label

	// next returns where a step writes, and where the step before it wrote.
	next := func(last bool, size image.Point) (dst, src []byte) {
		if last && slot.Floats == nil {
			return slot.Pixels, r.front
		}
		return r.swap(3 * size.X * size.Y)
	}
	bordered := r.inside.Size() != r.size
	rgb, _ := next(!bordered && !r.ChannelsLast, r.inside.Size())
	channels, err := r.resizer.Resize(rgb[:0], r.band, r.view)
	if err != nil {
		return err
	}
	for at := len(channels); at < len(rgb); at += len(channels) { // grey
		copy(rgb[at:], channels)
	}
	if bordered {
		r.addBorder(next(!r.ChannelsLast, r.size))
	}
	if r.ChannelsLast {
		colour.Interleave(next(true, r.size))
	}
	for i, scaling := range r.scalings {
		n := len(r.front) / len(r.scalings)
		scaling.Apply(slot.Floats[i*n:][:n], r.front[i*n:][:n])
	}
	return nil
}

// swap makes front a buffer of n bytes, and returns it and the old front.
func (r *renderer) swap(n int) (front, old []byte) {
	r.front, r.back = scratch.Resized(r.back, n), r.front
	return r.front, r.back
}

// start does whatever decoding cannot be done a band at a time.
func (r *renderer) start(index *index, key ingest.Key) error {
	reach := r.view.Reach()
	switch {
	case r.img.isRaw():
		r.whole = append(r.planes[:0], interleaved(r.img.Data, 3*r.img.Width, 3, image.Point{}))
		return nil
	case r.img.startsWith(png.Magic):
		plane, err := r.png.Decode(reach)
		r.whole = append(r.planes[:0], plane)
		return err
	case r.format != nil:
		img, err := r.format.read(r.img.Data, reach)
		if err != nil {
			return err
		}
		if r.webp = webpComponents(img, reach); r.webp == nil {
			r.whole = append(r.planes[:0], planeOf(img, reach))
		}
		return nil
	case index == nil || !r.jpeg.Indexable():
		return r.jpeg.Start(reach, nil)
	}
	tag, points := index.find(key, r.img.Data)
	err := r.jpeg.Start(reach, points)
	if points == nil && err == nil {
		r.points = r.jpeg.AppendIndex(r.points[:0], index.allowance(len(r.img.Data)))
		index.add(tag, r.points)
	}
	return err
}

// band is the [resample.Source] of the started image. It gives RGB or grey.
func (r *renderer) band(band image.Rectangle) ([]resample.Plane, error) {
	switch {
	case r.whole != nil:
		return r.whole, nil
	case r.webp != nil:
		return r.convert(r.webp, colour.YCbCr, band), nil
	}
	components, err := r.jpeg.Band(band)
	if err != nil {
		return nil, err
	}
	return r.convert(components, r.model, band), nil
}

func (r *renderer) convert(components []colour.Component, model colour.Model, band image.Rectangle) []resample.Plane {
	if c := &components[0]; model == colour.Grey {
		return append(r.planes[:0], resample.Plane{Pix: c.Pix, Stride: c.Stride, Step: 1, Origin: c.Origin})
	}
	n := band.Dx() * band.Dy()
	r.rgb = scratch.Resized(r.rgb, 3*n)
	r.converter.ToRGB(r.rgb, components, model, band)
	for c := range r.planes {
		r.planes[c] = resample.Plane{Pix: r.rgb[c*n:], Stride: band.Dx(), Step: 1, Origin: band.Min}
	}
	return r.planes[:]
}

// addBorder copies three planes of the inside to their places on black.
func (j *job) addBorder(dst, src []byte) {
	clear(dst)
	for c := range 3 {
		for y := j.inside.Min.Y; y < j.inside.Max.Y; y++ {
			src = src[copy(dst[(c*j.size.Y+y)*j.size.X+j.inside.Min.X:], src[:j.inside.Dx()]):]
		}
	}
}
