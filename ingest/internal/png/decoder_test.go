package png_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	stdpng "image/png"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest/internal/png"
)

const signature = "\x89PNG\r\n\x1a\n"

func chunk(kind string, body []byte) []byte {
	c := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(body))), []byte(kind), body)
	return binary.BigEndian.AppendUint32(c, crc32.ChecksumIEEE(c[4:]))
}

// A kind is what a header says.
type kind struct{ width, height, depth, colourType, interlace int }

func (k kind) header() []byte {
	size := binary.BigEndian.AppendUint64(nil, uint64(k.width)<<32|uint64(k.height))
	return chunk("IHDR", append(size, byte(k.depth), byte(k.colourType), 0, 0, byte(k.interlace)))
}

// rows returns noise, each row with a random filter.
func (k kind) rows(rng *rand.Rand) (rows []byte) {
	passes := [][4]int{{0, 0, 1, 1}}
	if k.interlace == 1 {
		passes = [][4]int{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
	}
	bits := k.depth * map[int]int{0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[k.colourType]
	for _, p := range passes {
		for y := p[1]; y < k.height && p[0] < k.width; y += p[3] {
			rows = append(rows, byte(rng.IntN(5)))
			for range ((k.width-p[0]+p[2]-1)/p[2]*bits + 7) / 8 {
				rows = append(rows, byte(rng.Uint32()))
			}
		}
	}
	return rows
}

func (k kind) file(rows []byte) []byte {
	file := append([]byte(signature), k.header()...)
	if k.colourType == 3 { // a little short, so that some pixels have no colour
		file = append(file, chunk("PLTE", bytes.Repeat([]byte("palette"), 120)[:3*(1<<k.depth-1)])...)
	}
	var deflated bytes.Buffer
	w := zlib.NewWriter(&deflated)
	_, _ = w.Write(rows)
	_ = w.Close()
	for part := range slices.Chunk(deflated.Bytes(), 500) {
		file = append(file, chunk("IDAT", part)...)
	}
	return append(file, chunk("IEND", nil)...)
}

func everyKind(rng *rand.Rand) (kinds []kind) {
	for colourType, depths := range [][]int{0: {1, 2, 4, 8, 16}, 2: {8, 16}, 3: {1, 2, 4, 8}, 4: {8, 16}, 6: {8, 16}} {
		for _, depth := range depths {
			for interlace := range 2 {
				for _, most := range []int{2, 9, 50} {
					kinds = append(kinds, kind{1 + rng.IntN(most), 1 + rng.IntN(most), depth, colourType, interlace})
				}
			}
		}
	}
	return kinds
}

func anyRegion(rng *rand.Rand, size image.Point) image.Rectangle {
	r := image.Rect(rng.IntN(size.X), rng.IntN(size.Y), rng.IntN(size.X), rng.IntN(size.Y))
	r.Max = r.Max.Add(image.Pt(1, 1))
	return r
}

// highBytes returns a colour without its alpha, and not multiplied by it.
func highBytes(c color.Color) [3]byte {
	if deep, ok := c.(color.NRGBA64); ok {
		return [3]byte{byte(deep.R >> 8), byte(deep.G >> 8), byte(deep.B >> 8)}
	}
	n := color.NRGBAModel.Convert(c).(color.NRGBA)
	return [3]byte{n.R, n.G, n.B}
}

// compare holds a region of the open file to what image/png made of it.
func compare(d *png.Decoder, region image.Rectangle, want image.Image) error {
	p, err := d.Decode(region)
	if err != nil {
		return err
	}
	channels := append(slices.Clone(p.Channels), 0, 0, 0)
	for y := region.Min.Y; y < region.Max.Y; y++ {
		for x := region.Min.X; x < region.Max.X; x++ {
			pixel := p.Pix[(y-p.Origin.Y)*p.Stride+(x-p.Origin.X)*p.Step:]
			if got, want := [3]byte{pixel[channels[0]], pixel[channels[1]], pixel[channels[2]]}, highBytes(want.At(x, y)); got != want {
				return fmt.Errorf("in %v, (%d, %d) is %v, want %v", region, x, y, got, want)
			}
		}
	}
	return nil
}

func TestAnyRegionOfAnyKindHasTheStandardLibrarysPixels(t *testing.T) {
	var d png.Decoder
	rng := rand.New(rand.NewPCG(1, 2))
	for _, k := range everyKind(rng) {
		file := k.file(k.rows(rng))
		want, err := stdpng.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(k, err)
		}
		if h, err := d.Open(file); err != nil || h.Width != k.width || h.Height != k.height {
			t.Fatalf("%+v: header %+v, error %v", k, h, err)
		}
		for i, region := 0, want.Bounds(); i < 20; i, region = i+1, anyRegion(rng, want.Bounds().Size()) {
			if err := compare(&d, region, want); err != nil {
				t.Fatalf("%+v: %v", k, err)
			}
		}
	}
}

func TestPaethIsTheStandardsPredictor(t *testing.T) {
	abs := func(x int) int { return max(x, -x) }
	for n := 0; n < 1<<24; n += 7 {
		a, b, c := n>>16, n>>8&255, n&255
		want := c
		if pa, pb, pc := abs(b-c), abs(a-c), abs(a+b-2*c); pa <= pb && pa <= pc {
			want = a
		} else if pb <= pc {
			want = b
		}
		if got := png.Paeth(a, b, c); got != want {
			t.Fatalf("%d for (%d, %d, %d), want %d", got, a, b, c, want)
		}
	}
}

func TestACutOrAChangedByteIsFoundBeforeAnyPixel(t *testing.T) {
	var d png.Decoder
	k := kind{20, 20, 8, 2, 0}
	file := k.file(k.rows(rand.New(rand.NewPCG(1, 2))))
	for i := range file {
		if _, err := d.Open(file[:i]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		changed := slices.Clone(file)
		changed[i] ^= 1
		if _, err := d.Open(changed); err == nil {
			t.Fatalf("a change at %d went unseen", i)
		}
	}
}

func TestBadFilesSayWhatIsWrong(t *testing.T) {
	k := kind{2, 2, 8, 0, 0}
	chunks := func(all ...[]byte) []byte {
		return slices.Concat([]byte(signature), slices.Concat(all...), chunk("IEND", nil))
	}
	for text, file := range map[string][]byte{
		"line endings":           bytes.ReplaceAll(k.file(make([]byte, 6)), []byte("\r\n"), []byte("\n")),
		"iOS":                    chunks(chunk("CgBI", nil), k.header()),
		"does not start with":    chunks(chunk("IDAT", nil), k.header()),
		"its one header":         chunks(k.header(), k.header()),
		"a header of 0 bytes":    chunks(chunk("IHDR", nil)),
		"a size of":              kind{1 << 31, 1, 8, 0, 0}.file(nil),
		"colour type 2 with 4":   kind{2, 2, 4, 2, 0}.file(nil),
		"unknown method":         kind{2, 2, 8, 0, 2}.file(nil),
		"no palette":             chunks(kind{2, 2, 8, 3, 0}.header(), chunk("IDAT", []byte("x\x01"))),
		"zlib":                   chunks(k.header(), chunk("IDAT", []byte("PK"))),
		"corrupt input":          chunks(k.header(), chunk("IDAT", []byte("x\x01\xff\xff"))),
		"the filter 5":           k.file([]byte{0, 0, 0, 5, 0, 0}),
		"cut short":              k.file(make([]byte, 5)),
		"PNG file is cut short:": kind{1<<31 - 1, 1<<31 - 1, 16, 6, 0}.file(make([]byte, 99)), // before it allocates
	} {
		var d png.Decoder
		h, err := d.Open(file)
		if err == nil {
			_, err = d.Decode(image.Rect(0, 0, h.Width, h.Height))
		}
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error %v, want one with %q", err, text)
		}
	}
}

// FuzzDecode gives any rows to any header, with checksums that hold.
func FuzzDecode(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, k := range everyKind(rng) {
		f.Add(byte(k.width-1), byte(k.height-1), byte(k.depth), byte(k.colourType), k.interlace == 1, k.rows(rng), rng.Uint64())
	}
	f.Fuzz(func(t *testing.T, width, height, depth, colourType byte, interlaced bool, rows []byte, seed uint64) {
		k := kind{1 + int(width), 1 + int(height), int(depth % 17), int(colourType % 7), 0}
		if interlaced {
			k.interlace = 1
		}
		if k.colourType == 3 {
			k.depth = min(k.depth, 8)
		}
		var d png.Decoder
		file, region := k.file(rows), anyRegion(rand.New(rand.NewPCG(seed, 0)), image.Pt(k.width, k.height))
		want, wantErr := stdpng.Decode(bytes.NewReader(file))
		_, err := d.Open(file)
		switch {
		case err == nil && wantErr == nil:
			err = compare(&d, region, want)
		case err == nil:
			_, err = d.Decode(region) // which may not come as far as the damage
		}
		if err != nil && wantErr == nil {
			t.Fatal(err)
		}
	})
}
