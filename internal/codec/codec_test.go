package codec_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"flag"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/internal/codec"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	m.Run()
}

func mustFor[T any](tb testing.TB) *codec.Codec[T] {
	tb.Helper()
	c, err := codec.For[T]()
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

func roundTrip[T any](t *testing.T, v T) T {
	t.Helper()
	c := mustFor[T](t)
	data, err := c.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.Unmarshal(data)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func survives[T any](t *testing.T, v T) {
	t.Helper()
	if got := roundTrip(t, v); !reflect.DeepEqual(got, v) {
		t.Errorf("%T: got %#v, want %#v", v, got, v)
	}
}

type (
	tree struct {
		Kids []tree
		Next *tree
	}
	inner   struct{ A int }
	stamped struct {
		time.Time
		inner
		Hidden int `json:"-"`
	}
	everything struct {
		B  bool
		I8 int8
		I  int64
		U  uint64
		F  float32
		S  string
		By []byte
		Fs []float64
		Ar [2]uint8
		P  **int
		M  map[string][]int16
		St map[inner]struct{}
	}
)

func TestAwkwardValuesSurvive(t *testing.T) {
	when := time.Date(12027, 1, 2, 3, 4, 5, 6, time.UTC)
	survives(t, new(0))
	survives(t, new((*int)(nil)))
	survives(t, new(time.Time{}))
	survives(t, [][]int{nil, {}})
	survives(t, []map[int]int{nil, {}})
	survives(t, uint64(math.MaxUint64))
	survives(t, new(big.Int).Lsh(big.NewInt(-3), 200))
	survives(t, "\xff\x00")
	survives(t, complex(float32(1), -2))
	survives(t, []float32{1, float32(math.Inf(-1))})
	survives(t, map[netip.Addr][0]int{netip.IPv6Loopback(): {}})
	survives(t, stamped{when, inner{1}, 2})
	survives(t, tree{Kids: []tree{{}, {Next: &tree{}}}})

	for _, bits := range []uint64{0x7ff8000000000123, 1 << 63} {
		if got := math.Float64bits(roundTrip(t, math.Float64frombits(bits))); got != bits {
			t.Errorf("float %x came back as %x", bits, got)
		}
	}
	east := when.In(time.FixedZone("", 19800))
	if got := roundTrip(t, east); got.String() != east.String() {
		t.Errorf("got %v, want %v", got, east)
	}
}

func TestAnyValueSurvivesWithOneEncoding(t *testing.T) {
	c := mustFor[everything](t)
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Make[everything]().Draw(t, "v")
		data, _ := c.Marshal(v)
		got, err := c.Unmarshal(data)
		again, _ := c.Marshal(got)
		if err != nil || !reflect.DeepEqual(got, v) || !bytes.Equal(again, data) {
			t.Fatalf("got %+v, %v", got, err)
		}
		if _, err := c.Unmarshal(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]); !errors.Is(err, codec.ErrMalformed) {
			t.Fatalf("cut short: %v", err)
		}
	})
}

// Stored files depend on these bytes and this schema.
func TestEncodingIsFixed(t *testing.T) {
	c := mustFor[everything](t)
	data, _ := c.Marshal(everything{true, -1, -2, 300, 1, "s", []byte{7}, []float64{2}, [2]uint8{8, 9}, new(new(1)), map[string][]int16{"b": nil, "a": {1}}, nil})
	if got, want := hex.EncodeToString(data), "01ff03ac020000803f0173020702000000000000004008090101020301610202016200"+"00"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, want := mustFor[tree](t).Schema(), "struct{Kids []^0; Next *^0}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func refusal[T any]() error {
	_, err := codec.For[T]()
	return err
}

func TestLossyTypesAreRefused(t *testing.T) {
	type private struct{ A, b int }
	type promoted struct {
		time.Time
		note string
	}
	_, _ = private{}.b, promoted{}.note
	for want, err := range map[string]error{
		"[i].b is unexported":       refusal[[]*private](),
		".note is unexported":       refusal[promoted](),
		"[k] is of kind interface":  refusal[map[string]any](),
		".Err is of kind interface": refusal[struct{ Err error }](),
		"is of kind func":           refusal[func()](),
	} {
		if !errors.Is(err, codec.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCycleIsAnError(t *testing.T) {
	loop := &tree{}
	loop.Next = loop
	if _, err := mustFor[*tree](t).Marshal(loop); !errors.Is(err, codec.ErrTooDeep) {
		t.Error(err)
	}
}

func TestDecodeLeavesEarlierValuesAlone(t *testing.T) {
	c := mustFor[[]byte](t)
	src := []byte{2, 'a', 2, 'b'}
	var v []byte
	rest, _ := c.Decode(src, &v)
	first := v
	_, _ = c.Decode(rest, &v)
	clear(src)
	if string(first)+string(v) != "ab" {
		t.Errorf("got %q and %q", first, v)
	}
}

func FuzzDecode(f *testing.F) {
	c := mustFor[everything](f)
	zero, _ := c.Marshal(everything{})
	f.Add(zero)
	f.Add(append(zero[:9:9], 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := c.Unmarshal(data); err != nil && !errors.Is(err, codec.ErrMalformed) {
			t.Fatal(err)
		}
	})
}

func BenchmarkSmallValue(b *testing.B) {
	type result struct {
		Seed  int
		Score float64
	}
	c, v := mustFor[result](b), &result{12345, 0.5}
	var buf []byte
	for b.Loop() {
		buf, _ = c.Append(buf[:0], v)
		if _, err := c.Decode(buf, v); err != nil {
			b.Fatal(err)
		}
	}
}
