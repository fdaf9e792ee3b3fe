// Package resample scales planes of 8-bit samples with Pillow's antialiased
// bilinear filter.
//
// Blending whole rows suits vector instructions, and blending along a row does
// not. So a plane is blended, transposed, blended again and transposed back. On
// the way, mirroring, quarter turns and the separation of interleaved channels
// cost nothing.
package resample

import (
	"image"
	"slices"

	"github.com/millrace/millrace/ingest/internal/scratch"
)

// A Plane holds samples of a region of an image.
type Plane struct {
	Pix    []byte
	Stride int // bytes from a sample to the one below it
	Step   int // bytes from a sample to the one on its right
	// Channels has each channel's offset within those Step bytes. Nil means one, at 0.
	Channels []int
	// Origin is the sample at Pix[0].
	Origin image.Point
}

// The Channels of pixels that start with red, green and blue.
var (
	RGB8  = []int{0, 1, 2}
	RGB16 = []int{0, 2, 4} // the high bytes
)

// A View says which pixels of an image to produce, and how.
type View struct {
	X, Y Axis
	// Transposed makes X run down the output, and Y across it.
	Transposed bool
}

// Identity returns the view that gives the pixels of r as they are.
func Identity(r image.Rectangle) View {
	return View{
		X: Axis{Lo: r.Min.X, Hi: r.Max.X, Scaled: r.Dx(), N: r.Dx()},
		Y: Axis{Lo: r.Min.Y, Hi: r.Max.Y, Scaled: r.Dy(), N: r.Dy()},
	}
}

// Reach returns the pixels that the view reads.
func (v View) Reach() image.Rectangle {
	var r image.Rectangle
	r.Min.X, r.Max.X = v.X.reach()
	r.Min.Y, r.Max.Y = v.Y.reach()
	return r
}

// bandPixels is about how many pixels a Resizer asks for at a time: few enough
// to stay in the cache, and to make the memory for a large image small.
const bandPixels = 256 << 10

// A Source returns planes that hold a band of an image: rows of a view's reach.
// Bands come in order from the top, and may overlap. The planes are of one kind,
// and need stay valid only until the next call.
type Source func(band image.Rectangle) ([]Plane, error)

// A Resizer reuses its memory from one image to the next. The zero value is ready to use.
type Resizer struct {
	kernels *kernels
	x, y    filter
	// rows has each plane after the vertical pass, width bytes to a row.
	rows  []byte
	width int

	columns, turned, padded []byte
	starts                  []int32
}

// Resize appends to dst, for each channel of each plane, the pixels of v, row by row.
func (r *Resizer) Resize(dst []byte, source Source, v View) ([]byte, error) {
	if r.kernels == nil {
		r.kernels = fastestKernels()
	}
	r.x.set(v.X)
	r.y.set(v.Y)
	// Bands overlap by a filter's height, so they are several of those at least.
	bandRows := max(bandPixels/(r.x.hi-r.x.lo), 6*r.y.taps)
	each := max(1, bandRows*v.Y.Scaled/(v.Y.Hi-v.Y.Lo))
	var planes []Plane
	for done := 0; done < v.Y.N; done += each {
		first, end := done, min(done+each, v.Y.N)
		if v.Y.Reverse {
			first, end = v.Y.N-end, v.Y.N-first
		}
		a, b := int(r.y.starts[first]), int(r.y.starts[end-1])
		band := image.Rect(r.x.lo, r.y.lo+min(a, b), r.x.hi, r.y.lo+max(a, b)+r.y.taps)
		var err error
		if planes, err = source(band); err != nil {
			return nil, err
		}
		r.blendDown(planes, band, first, end)
	}
	for i := range planes {
		dst = r.blendAcross(dst, &planes[i], r.rows[i*r.width*v.Y.N:], v)
	}
	return dst, nil
}

// blendDown computes the rows from first up to end, out of a band.
func (r *Resizer) blendDown(planes []Plane, band image.Rectangle, first, end int) {
	width, height, taps := band.Dx()*planes[0].Step, len(r.y.starts), r.y.taps
	r.width = max(width, blendWidth)
	r.rows = scratch.Resized(r.rows, len(planes)*r.width*height)
	r.starts = scratch.Resized(r.starts, end-first)
	for i, start := range r.y.starts[first:end] {
		r.starts[i] = start + int32(r.y.lo-band.Min.Y)
	}
	for i := range planes {
		p := &planes[i]
		src, stride := p.Pix[(band.Min.Y-p.Origin.Y)*p.Stride+(band.Min.X-p.Origin.X)*p.Step:], p.Stride
		if width < r.width { // as crops of thumbnails often are
			r.padded = scratch.Resized(r.padded, band.Dy()*r.width)
			for y := range band.Dy() {
				copy(r.padded[y*r.width:], src[y*stride:][:width])
			}
			src, stride = r.padded, r.width
		}
		r.blend(r.rows[(i*height+first)*r.width:], src, stride, r.width, r.starts, r.y.weights[first*taps:end*taps])
	}
}

// blendAcross appends each channel of p to dst, given its rows.
func (r *Resizer) blendAcross(dst []byte, p *Plane, rows []byte, v View) []byte {
	height, size := v.Y.N, v.X.N*v.Y.N
	r.columns = scratch.Resized(r.columns, r.width*height)
	r.transpose(r.columns, rows, r.width, height)
	channels := p.Channels
	if channels == nil {
		channels = []int{0}
	}
	for _, offset := range channels {
		dst = slices.Grow(dst, size)[:len(dst)+size]
		out, columns := dst[len(dst)-size:], r.columns[offset*height:]
		if v.Transposed {
			r.blend(out, columns, p.Step*height, height, r.x.starts, r.x.weights)
		} else {
			r.turned = scratch.Resized(r.turned, size)
			r.blend(r.turned, columns, p.Step*height, height, r.x.starts, r.x.weights)
			r.transpose(out, r.turned, height, v.X.N)
		}
	}
	return dst
}

// blend writes a row of width bytes for each of starts, which rise or fall. The
// rows of src are stride bytes apart.
func (r *Resizer) blend(dst, src []byte, stride, width int, starts []int32, weights []uint32) {
	taps := len(weights) / len(starts)
	lastRow := int(max(starts[0], starts[len(starts)-1])) + taps - 1
	kernel := r.kernels.blend
	switch {
	case taps > maxNarrowTaps:
		kernel = blendWide
	case width < blendWidth:
		kernel = blendPlain
	}
	kernel(dst[:len(starts)*width], src[:lastRow*stride+width], stride, width, starts, weights, taps)
}

func (r *Resizer) transpose(dst, src []byte, width, height int) {
	kernel := r.kernels.transpose
	if min(width, height) < tileSize {
		kernel = transposePlain
	}
	kernel(dst[:width*height], src[:width*height], width, height)
}
