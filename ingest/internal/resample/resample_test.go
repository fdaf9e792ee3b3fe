package resample_test

import (
	"bytes"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace/millrace/ingest/internal/guard"
	"github.com/millrace/millrace/ingest/internal/resample"
)

// randomAxis returns an axis, and the length of its image.
func randomAxis(rng *rand.Rand) (resample.Axis, int) {
	length := 1 + rng.IntN([]int{4, 70, 400}[rng.IntN(3)])
	var a resample.Axis
	a.Lo = rng.IntN(length)
	a.Hi = a.Lo + 1 + rng.IntN(length-a.Lo)
	a.Scaled = 1 + rng.IntN([]int{3, 90, 90}[rng.IntN(3)])
	a.From = rng.IntN(a.Scaled) / 2
	a.N, a.Reverse = a.Scaled-a.From-rng.IntN(a.Scaled-a.From)/2, rng.IntN(2) == 0
	return a, length
}

// weights follows Pillow's definition for output i.
func weights(a resample.Axis, i int) map[int]float64 {
	if a.Reverse {
		i = a.N - 1 - i
	}
	scale := float64(a.Hi-a.Lo) / float64(a.Scaled)
	byPixel, total := map[int]float64{}, 0.0
	for x := a.Lo; x < a.Hi; x++ {
		if w := 1 - math.Abs(float64(x-a.Lo)+0.5-(float64(a.From+i)+0.5)*scale)/max(1, scale); w > 0 {
			byPixel[x], total = w, total+w
		}
	}
	for x := range byPixel {
		byPixel[x] /= total
	}
	return byPixel
}

// exact returns one channel of a view, unrounded.
func exact(p resample.Plane, offset int, v resample.View) []float64 {
	out := make([]float64, v.X.N*v.Y.N)
	for y := range v.Y.N {
		row := make([]float64, v.X.Hi)
		for sy, w := range weights(v.Y, y) {
			for sx := range row {
				row[sx] += w * float64(p.Pix[sy*p.Stride+sx*p.Step+offset])
			}
		}
		for x := range v.X.N {
			at := y*v.X.N + x
			if v.Transposed {
				at = x*v.Y.N + y
			}
			for sx, w := range weights(v.X, x) {
				out[at] += w * row[sx]
			}
		}
	}
	return out
}

// resize gives r only the rows of p that it asks for.
func resize(t *testing.T, r *resample.Resizer, dst []byte, p resample.Plane, v resample.View) []byte {
	t.Helper()
	var last image.Rectangle
	out, err := r.Resize(dst, func(band image.Rectangle) ([]resample.Plane, error) {
		if !band.In(v.Reach()) || band.Min.Y < last.Min.Y || band.Max.Y < last.Max.Y {
			t.Errorf("the band %v after %v, in a reach of %v", band, last, v.Reach())
		}
		last = band
		rows := p
		rows.Pix, rows.Origin.Y = p.Pix[band.Min.Y*p.Stride:], band.Min.Y
		if p.Stride > 0 {
			rows.Pix = slices.Clip(rows.Pix[:band.Dy()*p.Stride])
		}
		return []resample.Plane{rows}, nil
	}, v)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func FuzzResizeFollowsTheDefinition(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		rng := rand.New(rand.NewPCG(seed, 0))
		v := resample.View{Transposed: rng.IntN(3) == 0}
		p := resample.Plane{Step: 1 + rng.IntN(3)}
		var width, height int
		v.X, width = randomAxis(rng)
		v.Y, height = randomAxis(rng)
		p.Channels, p.Stride = rng.Perm(p.Step), width*p.Step
		p.Pix = guard.Copy(t, make([]byte, p.Stride*height))
		for i := range p.Pix {
			p.Pix[i] = byte(rng.Uint32())
		}
		plain := resample.NewPlainResizer()
		want := resize(t, plain, nil, p, v)
		dst := guard.Copy(t, make([]byte, len(want)))[:0]
		if got := resize(t, resample.NewGuardedResizer(t, plain), dst, p, v); !bytes.Equal(got, want) {
			t.Fatalf("%+v: the kernels differ from their plain twins", v)
		}
		for _, offset := range p.Channels {
			for i, e := range exact(p, offset, v) {
				if math.Abs(float64(want[i])-e) > 1.25 { // two roundings
					t.Fatalf("%+v: output %d is %d, want %.2f", v, i, want[i], e)
				}
			}
			want = want[v.X.N*v.Y.N:]
		}
	})
}

func TestAFlatImageKeepsItsLevelAtAnyScale(t *testing.T) {
	var r resample.Resizer
	for _, length := range []int{1, 2, 3, 7, 50, 127, 129, 1000, 20000} {
		for level := range 256 {
			p := resample.Plane{Pix: bytes.Repeat([]byte{byte(level)}, 32), Step: 1} // every row is the same
			v := resample.Identity(image.Rect(0, 0, 32, length))
			v.Y.Scaled, v.Y.N = 2, 2
			if got := resize(t, &r, nil, p, v); bytes.Count(got, p.Pix[:1]) != 64 {
				t.Fatalf("%d rows of level %d became %v", length, level, got)
			}
		}
	}
}

func TestALargeImageIsResizedInBands(t *testing.T) {
	const width, height = 3000, 500
	p := resample.Plane{Pix: make([]byte, width*height), Stride: width, Step: 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.Pix)
	for _, scaled := range []int{40, 700} {
		v := resample.Identity(image.Rect(7, 9, width, height))
		v.X.Scaled, v.X.N, v.Y.Scaled, v.Y.N, v.Y.Reverse = 3, 3, scaled, scaled, scaled == 40
		got := resize(t, new(resample.Resizer), nil, p, v)
		for i, e := range exact(p, 0, v) {
			if math.Abs(float64(got[i])-e) > 1.25 {
				t.Fatalf("%+v: output %d is %d, want %.2f", v, i, got[i], e)
			}
		}
	}
}
