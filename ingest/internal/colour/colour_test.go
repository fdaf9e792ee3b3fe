package colour

import (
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
		ToRGB(got, planes, YCbCr)
		if fromYCbCrPlain(want, planes, n); !slices.Equal(got, want) {
			t.Fatalf("YCbCr differs for %d pixels", n)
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
		ToRGB(rgb, planes, YCbCr)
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
