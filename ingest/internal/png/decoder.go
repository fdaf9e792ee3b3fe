// Package png decodes a region of a PNG file (ISO/IEC 15948) of any colour type and depth.
//
// A pixel depends only on those above it and to its left, so rows are inflated as far as
// the region's bottom and unfiltered as far as its right edge. The chunks' checksums
// vouch for the rest.
package png

import (
	"bytes"
	"errors"
	"image"
	"io"

	"github.com/klauspost/compress/flate"

	"github.com/millrace/millrace/ingest/internal/resample"
	"github.com/millrace/millrace/ingest/internal/scratch"
)

// maxInflation is the most bytes that a byte of DEFLATE can stand for.
const maxInflation = 1032

// A pass is the pixels from (x, y) on, at intervals of dx and dy.
type pass struct{ x, y, dx, dy int }

var (
	onePass = []pass{{0, 0, 1, 1}}
	adam7   = []pass{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
)

// columns returns how many pixels of a row of the pass lie before x.
func (p pass) columns(x int) int { return (x - p.x + p.dx - 1) / p.dx }

// A Decoder reads one file at a time, and reuses its memory for the next. The zero value is ready to use.
type Decoder struct {
	file
	deflated []byte
	source   bytes.Reader
	inflater io.Reader

	row, above []byte
	colours    [256][3]byte
	region     image.Rectangle
	plane      resample.Plane
}

// Open checks all the chunks of data. The decoder refers to data until Close.
func (d *Decoder) Open(data []byte) (_ Header, err error) {
	d.Close()
	d.deflated, err = d.readChunks(scratch.Resized(d.deflated, len(data))[:0], data)
	return d.Header, err
}

// Close forgets the open file.
func (d *Decoder) Close() { d.file = file{} }

// Decode returns the grey or RGB samples of a region inside the open file, which are valid until the next call.
func (d *Decoder) Decode(region image.Rectangle) (resample.Plane, error) {
	if err := d.startInflating(); err != nil {
		return resample.Plane{}, err
	}
	d.layOut(region)
	passes := onePass
	if d.interlaced {
		passes = adam7
	}
	for i, p := range passes {
		bottom := d.Height
		if i == len(passes)-1 {
			bottom = region.Max.Y
		}
		if err := d.readPass(p, bottom); err != nil {
			return resample.Plane{}, err
		}
	}
	return d.plane, nil
}

func (d *Decoder) startInflating() error {
	const method, presetDictionary = 8, 0x20 // in zlib's two bytes
	switch z := d.deflated; {
	case len(z) < 2 || d.rowBytes(d.Width) > len(z)*maxInflation/d.Height:
		return errCut
	case z[0]&15 != method || z[1]&presetDictionary != 0:
		return damaged("its pixels are not in zlib's format")
	case d.colourType == indexed && len(d.palette) == 0:
		return damaged("it has no palette")
	}
	if d.source.Reset(d.deflated[2:]); d.inflater == nil {
		d.inflater = flate.NewReader(&d.source)
	}
	return d.inflater.(flate.Resetter).Reset(&d.source, nil)
}

// looksUp says whether a pixel is a number for one of colours. Grey of under 8 bits is treated so too.
func (d *Decoder) looksUp() bool { return d.colourType == indexed || d.depth < 8 }

// layOut prepares the plane for region.
func (d *Decoder) layOut(region image.Rectangle) {
	step, channels := d.rowBytes(1), []int(nil)
	switch {
	case d.looksUp():
		step, channels = 3, resample.RGB8
		for i := range 1 << d.depth {
			switch level := byte(i * 255 / (1<<d.depth - 1)); {
			case d.colourType == grey:
				d.colours[i] = [3]byte{level, level, level}
			case 3*i+3 <= len(d.palette):
				d.colours[i] = [3]byte(d.palette[3*i:])
			default:
				d.colours[i] = [3]byte{}
			}
		}
	case d.samples >= 3 && d.depth == 8:
		channels = resample.RGB8
	case d.samples >= 3:
		channels = resample.RGB16
	}
	d.region, d.plane = region, resample.Plane{
		Pix:    scratch.Resized(d.plane.Pix, step*region.Dx()*region.Dy()),
		Stride: step * region.Dx(), Step: step, Channels: channels, Origin: region.Min,
	}
}

// readPass reads the rows of a pass that lie above bottom.
func (d *Decoder) readPass(p pass, bottom int) error {
	step, size := d.rowBytes(1), d.rowBytes(p.columns(d.Width))
	if size == 0 {
		return nil
	}
	d.row, d.above = scratch.Resized(d.row, step+size), scratch.Resized(d.above, step+size)
	clear(d.above)
	needed := step + d.rowBytes(p.columns(d.region.Max.X))
	for y := p.y; y < bottom; y += p.dy {
		switch _, err := io.ReadFull(d.inflater, d.row[step-1:]); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errCut
		case err != nil:
			return damaged("%w", err)
		case y >= d.region.Max.Y:
			continue
		}
		filter := d.row[step-1]
		clear(d.row[:step])
		if err := unfilter(filter, d.row[:needed], d.above, step); err != nil {
			return err
		}
		if y >= d.region.Min.Y {
			d.place(p, y, d.row[step:])
		}
		d.row, d.above = d.above, d.row
	}
	return nil
}

// place copies a row of a pass to the plane.
func (d *Decoder) place(p pass, y int, row []byte) {
	step, first, end := d.plane.Step, p.columns(d.region.Min.X), p.columns(d.region.Max.X)
	out := d.plane.Pix[(y-d.region.Min.Y)*d.plane.Stride:]
	at := (p.x + first*p.dx - d.region.Min.X) * step
	switch {
	case d.looksUp():
		depth, mask := d.depth, byte(1<<d.depth-1)
		for bit := first * depth; bit < end*depth; bit, at = bit+depth, at+p.dx*step {
			*(*[3]byte)(out[at:]) = d.colours[row[bit>>3]>>((8-depth-bit)&7)&mask]
		}
	case p.dx == 1:
		copy(out, row[first*step:end*step])
	default:
		for i := first; i < end; i, at = i+1, at+p.dx*step {
			copy(out[at:], row[i*step:][:step])
		}
	}
}
