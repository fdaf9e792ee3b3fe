package colour

import (
	"image"
	"image/color"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace/millrace/ingest/internal/guard"
)

func TestKernelsMatchTheirPlainTwins(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	scaling := NewScaling([3]float32{0.1, -0.7, 3}, [3]float32{-2.1, 0.3, 1e-3})
	for n := 1; n < 200; n++ {
		planes := guard.Copy(t, make([]byte, 3*n))
		_, _ = rng.Read(planes)
		got, want := guard.Copy(t, planes), make([]byte, 3*n)
		third := func(s []byte, i int) []byte { return s[i*n:][:n] }
		for kernels, dst := range map[*kernels][]byte{kernelsFor(n): got, {fromYCbCr: fromYCbCrPlain}: want} {
			kernels.fromYCbCr(third(dst, 0), third(dst, 1), third(dst, 2), third(planes, 0), third(planes, 1), third(planes, 2))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("YCbCr differs for %d pixels", n)
		}
		kernelsFor(2*n).upsample(got[n:], planes[:n+1], planes[2*n-1:])
		if upsamplePlain(want[n:], planes[:n+1], planes[2*n-1:]); !slices.Equal(got, want) {
			t.Fatalf("upsampling differs for %d pixels", 2*n)
		}
		Interleave(got, planes)
		if interleavePlain(want, planes, n); !slices.Equal(got, want) {
			t.Fatalf("interleaving differs for %d pixels", n)
		}
		gotFloats, wantFloats := guard.Copy(t, make([]float32, 3*n)), make([]float32, 3*n)
		scaling.Apply(gotFloats, planes)
		if normalizePlain(wantFloats, planes, scaling); !slices.Equal(gotFloats, wantFloats) {
			t.Fatalf("scaling differs for %d pixels", n)
		}
	}
}

func TestYCbCrIsWithinALevelOfTheStandardLibrary(t *testing.T) {
	const n = 1 << 16
	planes, rgb := make([]byte, 3*n), make([]byte, 3*n)
	for y := 0; y < 256; y += 15 {
		for i := range n {
			planes[i], planes[n+i], planes[2*n+i] = byte(y), byte(i>>8), byte(i)
		}
		new(Converter).ToRGB(rgb, []Component{{Pix: planes}, {Pix: planes[n:]}, {Pix: planes[2*n:]}}, YCbCr, image.Rect(0, 0, n, 1))
		for i := range n {
			r, g, b := color.YCbCrToRGB(byte(y), byte(i>>8), byte(i))
			for c, want := range []byte{r, g, b} {
				if got := rgb[c*n+i]; max(got, want)-min(got, want) > 1 {
					t.Fatalf("YCbCr %d %d %d: channel %d is %d, want %d", y, i>>8, i&255, c, got, want)
				}
			}
		}
	}
}

func TestAnyRegionUpsamplesByTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	const size = 90
	for range 500 {
		var c Component
		for _, s := range []*Sampling{&c.X, &c.Y} {
			s.Pixels = 1 + rng.IntN(4)
			s.Samples = 1 + rng.IntN(s.Pixels)
			s.Len = (size*s.Samples + s.Pixels - 1) / s.Pixels
			s.Smooth = 2*s.Samples == s.Pixels && (s == &c.X || c.X.Smooth || c.X.Samples == c.X.Pixels)
		}
		c.Stride, c.Pix = c.X.Len, guard.Copy(t, make([]byte, c.X.Len*c.Y.Len))
		for i := range c.Pix {
			c.Pix[i] = byte(rng.Uint32())
		}
		y, left := rng.IntN(size), rng.IntN(size)
		for i, got := range c.row(new([]byte), y, left, left+1+rng.IntN(size-left)) {
			x0, x1 := c.X.sources(left + i)
			y0, y1 := c.Y.sources(y)
			at := func(x, y int) int { return int(c.Pix[y*c.Stride+x]) }
			if off := 16*int(got) - (9*at(x0, y0) + 3*at(x1, y0) + 3*at(x0, y1) + at(x1, y1)); max(off, -off) > 8 {
				t.Fatalf("%+v by %+v: (%d, %d) is off by %d/16", c.X, c.Y, left+i, y, off)
			}
		}
	}
}
