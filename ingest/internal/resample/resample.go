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

// A Resizer reuses its memory from one image to the next. The zero value is ready to use.
type Resizer struct {
	kernels       *kernels
	x, y          filter
	rows, columns []byte
	padded        []byte
}

// Resize appends to dst, for each channel of each of planes, the pixels of v,
// row by row. The planes hold v.Reach at least.
func (r *Resizer) Resize(dst []byte, planes []Plane, v View) []byte {
	if r.kernels == nil {
		r.kernels = fastestKernels()
	}
	r.x.set(v.X)
	r.y.set(v.Y)
	for i := range planes {
		dst = r.resizePlane(dst, &planes[i], v)
	}
	return dst
}

func (r *Resizer) resizePlane(dst []byte, p *Plane, v View) []byte {
	width, height, size := (r.x.hi-r.x.lo)*p.Step, v.Y.N, v.X.N*v.Y.N
	src, stride := p.Pix[(r.y.lo-p.Origin.Y)*p.Stride+(r.x.lo-p.Origin.X)*p.Step:], p.Stride
	if width < blendWidth { // as crops of thumbnails often are
		r.padded = resized(r.padded, (r.y.hi-r.y.lo)*blendWidth)
		for y := range r.y.hi - r.y.lo {
			copy(r.padded[y*blendWidth:], src[y*stride:][:width])
		}
		src, stride, width = r.padded, blendWidth, blendWidth
	}
	r.rows, r.columns = resized(r.rows, max(width*height, size)), resized(r.columns, width*height)
	r.blend(r.rows, src, stride, width, &r.y)
	r.transpose(r.columns, r.rows, width, height)

	channels := p.Channels
	if channels == nil {
		channels = []int{0}
	}
	for _, offset := range channels {
		dst = slices.Grow(dst, size)[:len(dst)+size]
		out, columns := dst[len(dst)-size:], r.columns[offset*height:]
		if v.Transposed {
			r.blend(out, columns, p.Step*height, height, &r.x)
		} else {
			r.blend(r.rows, columns, p.Step*height, height, &r.x)
			r.transpose(out, r.rows, height, v.X.N)
		}
	}
	return dst
}

// blend writes a row of width bytes for each output of f. The rows of src are
// stride bytes apart, and the first is f.lo.
func (r *Resizer) blend(dst, src []byte, stride, width int, f *filter) {
	dst, src = dst[:len(f.starts)*width], src[:(f.hi-f.lo-1)*stride+width]
	kernel := r.kernels.blend
	switch {
	case f.taps > maxNarrowTaps:
		kernel = blendWide
	case width < blendWidth:
		kernel = blendPlain
	}
	kernel(dst, src, stride, width, f.starts, f.weights, f.taps)
}

func (r *Resizer) transpose(dst, src []byte, width, height int) {
	kernel := r.kernels.transpose
	if min(width, height) < tileSize {
		kernel = transposePlain
	}
	kernel(dst[:width*height], src[:width*height], width, height)
}

// resized returns s with n elements, whose values are unspecified.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
