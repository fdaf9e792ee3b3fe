package jpeg

import (
	"image"

	"github.com/millrace/millrace/ingest/internal/colour"
	"github.com/millrace/millrace/ingest/internal/scratch"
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

	region  image.Rectangle // the MCUs to decode
	held    image.Rectangle // those whose samples are in the buffers
	buffers [maxComponents]buffers
	planes  [maxComponents]colour.Component
}

// buffers is the memory behind one component.
type buffers struct {
	pix     []byte   // samples of the MCUs held
	coefs   []block  // progressive: coefficients of the region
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

// Start reads the open file to its end, and prepares to give the pixels of
// region, which lies inside the image. It is called once for each Open. Damage
// anywhere in the file is an error, whatever the region.
//
// index is nil, or what AppendIndex gave for the very same bytes.
func (d *Decoder) Start(region image.Rectangle, index []byte) error {
	d.region, d.held = d.mcusOf(region), image.Rectangle{}
	for scans := 1; ; scans++ {
		if err := d.readData(index); err != nil || d.complete() {
			return err
		}
		switch more, err := d.nextScan(); {
		case err != nil:
			return err
		case !more && !d.begun():
			return errCut
		case !more: // an encoder may leave out refinements
			return nil
		case scans == maxScans:
			return damaged("over 500 scans")
		}
	}
}

// readData reads the data of the scan whose header was just read.
func (d *Decoder) readData(index []byte) (err error) {
	if d.rest, err = d.stream.load(d.rest, d.scan.intervals(), d.kernels); err != nil {
		return err
	}
	if d.progressive {
		return d.readPass()
	}
	if err := d.findSeekPoints(index); err != nil || d.Indexable() {
		return err
	}
	// The next scan will take this one's stream, so it cannot wait for Band.
	d.hold(d.region)
	return d.decodeSequential(d.region)
}

// Band returns components that hold some rows of the region, and are valid until
// the next call. Bands come in order from the top, and may overlap.
func (d *Decoder) Band(band image.Rectangle) ([]colour.Component, error) {
	if mcus := d.mcusOf(band); !mcus.In(d.held) {
		missing := d.hold(mcus)
		if d.progressive {
			d.transformProgressive(missing)
		} else if err := d.decodeSequential(missing); err != nil {
			return nil, err
		}
	}
	return d.describe(), nil
}

// mcusOf returns the MCUs that a region touches, or that hold a neighbour which
// upsampling needs.
func (f *file) mcusOf(region image.Rectangle) image.Rectangle {
	var margin image.Point
	for i := range f.count {
		c := &f.component[i]
		margin = image.Pt(max(margin.X, min(1, f.maxH-c.h)), max(margin.Y, min(1, f.maxV-c.v)))
	}
	r := image.Rectangle{region.Min.Sub(margin), region.Max.Add(margin)}.Intersect(image.Rect(0, 0, f.width, f.height))
	w, h := 8*f.maxH, 8*f.maxV
	return image.Rect(r.Min.X/w, r.Min.Y/h, ceilDiv(r.Max.X, w), ceilDiv(r.Max.Y, h))
}

// blocksOf returns the component's blocks in some MCUs.
func (c *component) blocksOf(mcus image.Rectangle) image.Rectangle {
	return image.Rect(mcus.Min.X*c.h, mcus.Min.Y*c.v, mcus.Max.X*c.h, mcus.Max.Y*c.v)
}

// hold makes room for the samples of mcus. It keeps the rows that it had of
// them, and returns the others.
func (d *Decoder) hold(mcus image.Rectangle) (missing image.Rectangle) {
	kept := d.held.Intersect(mcus).Dy()
	for i := range d.count {
		c, pix := &d.component[i], d.buffers[i].pix
		row := 64 * c.h * c.v * mcus.Dx()
		d.buffers[i].pix = scratch.Resized(pix, row*mcus.Dy())
		if kept > 0 {
			copy(d.buffers[i].pix, pix[row*(d.held.Dy()-kept):])
		}
	}
	d.held = mcus
	mcus.Min.Y += kept
	return mcus
}

func (d *Decoder) describe() []colour.Component {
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
		held := c.blocksOf(d.held)
		d.planes[i] = colour.Component{
			Pix: d.buffers[i].pix, Stride: 8 * held.Dx(),
			Origin: held.Min.Mul(8), X: x, Y: y,
		}
	}
	return d.planes[:d.count]
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
