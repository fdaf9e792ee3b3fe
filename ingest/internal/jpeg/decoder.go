package jpeg

import (
	"image"
	"slices"

	"github.com/millrace/millrace/ingest/internal/colour"
)

// Magic is how every JPEG file starts.
const Magic = "\xff\xd8\xff"

// maxScans bounds the time that a progressive file can take. Encoders write about ten.
const maxScans = 500

// A Header is what a file says before its first scan.
type Header struct {
	Width, Height int
	Model         colour.Model
	// Exif is the TIFF structure of the file's first Exif segment, or nil.
	Exif []byte
}

// A Decoder reads one file at a time, and reuses its memory for the next. The
// zero value is ready to use.
type Decoder struct {
	file
	kernels *kernels
	machine *machine
	stream  stream
	locator locator
	seek    seekPoints
	buffers [maxComponents]buffers
	planes  [maxComponents]colour.Component
}

// buffers is the memory behind one component.
type buffers struct {
	pix     []byte   // samples of the component's window
	coefs   []block  // progressive: coefficients of the window
	nonzero []uint64 // progressive: for every block, which coefficients are set, in zigzag order
}

// Open reads data as far as its first scan. The decoder refers to data until Close.
func (d *Decoder) Open(data []byte) (Header, error) {
	if d.machine == nil {
		d.machine = newMachine()
	}
	if d.kernels == nil {
		d.kernels = fastestKernels()
	}
	d.Close()
	if err := d.open(data); err != nil {
		return Header{}, err
	}
	return Header{Width: d.width, Height: d.height, Model: d.model(), Exif: d.exif}, nil
}

// Close forgets the open file.
func (d *Decoder) Close() {
	d.file = file{}
	d.seek.points = nil
}

// Decode decodes enough of the open file to give the pixels of region, which
// lies inside the image. It is called once for each Open, and the samples are
// valid until the next one. Damage anywhere in the file is an error, whatever
// the region.
//
// index is nil, or what AppendIndex gave for the very same bytes.
func (d *Decoder) Decode(region image.Rectangle, index []byte) ([]colour.Component, error) {
	d.setWindows(region)
	decode := d.decodeSequential
	if d.progressive {
		decode = d.decodeProgressive
	}
	for scans := 1; ; scans++ {
		if err := d.startScan(); err != nil {
			return nil, err
		}
		if err := decode(index); err != nil {
			return nil, err
		}
		if d.complete() {
			break
		}
		more, err := d.nextScan()
		if err != nil {
			return nil, err
		}
		if !more {
			// An encoder may leave out refinements, but not a whole component.
			if !d.begun() {
				return nil, errCut
			}
			break
		}
		if scans == maxScans {
			return nil, damaged("over 500 scans")
		}
	}
	if d.progressive {
		d.transformProgressive()
	}
	return d.describePlanes(), nil
}

// startScan unstuffs the data of the scan whose header was just read.
func (d *Decoder) startScan() error {
	rest, err := d.stream.load(d.rest, d.scan.intervals(), d.kernels)
	d.rest = rest
	return err
}

// setWindows chooses each component's blocks: those of the MCUs that region
// touches, or that hold a neighbour which upsampling needs.
func (d *Decoder) setWindows(region image.Rectangle) {
	var margin image.Point
	for i := range d.components() {
		c := &d.component[i]
		margin.X = max(margin.X, min(1, d.maxH-c.h))
		margin.Y = max(margin.Y, min(1, d.maxV-c.v))
	}
	region = image.Rectangle{region.Min.Sub(margin), region.Max.Add(margin)}.Intersect(image.Rect(0, 0, d.width, d.height))
	w, h := 8*d.maxH, 8*d.maxV
	mcus := image.Rect(region.Min.X/w, region.Min.Y/h, ceilDiv(region.Max.X, w), ceilDiv(region.Max.Y, h))
	for i := range d.components() {
		c := &d.component[i]
		c.window = image.Rect(mcus.Min.X*c.h, mcus.Min.Y*c.v, mcus.Max.X*c.h, mcus.Max.Y*c.v)
	}
}

// allocatePlane makes room for the samples of component i's window.
func (d *Decoder) allocatePlane(i int) {
	size := d.component[i].window.Size()
	d.buffers[i].pix = resized(d.buffers[i].pix, 64*size.X*size.Y)
}

func (d *Decoder) describePlanes() []colour.Component {
	for i := range d.components() {
		c := &d.component[i]
		x := colour.Sampling{Samples: c.h, Pixels: d.maxH, Len: c.width}
		y := colour.Sampling{Samples: c.v, Pixels: d.maxV, Len: c.height}
		// libjpeg interpolates where no axis is more than halved, but not across
		// a row of one or two samples. Otherwise it repeats samples.
		halvedX, halvedY := 2*c.h == d.maxH, 2*c.v == d.maxV
		if (c.h == d.maxH || halvedX && c.width > 2) && (c.v == d.maxV || halvedY) {
			x.Smooth, y.Smooth = halvedX, halvedY
		}
		d.planes[i] = colour.Component{
			Pix: d.buffers[i].pix, Stride: 8 * c.window.Dx(),
			Origin: c.window.Min.Mul(8), X: x, Y: y,
		}
	}
	return d.planes[:d.count]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// resized returns s with n elements, whose values are unspecified.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
