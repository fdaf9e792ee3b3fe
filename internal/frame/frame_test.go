package frame_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/frame"
)

var format = frame.Format{Magic: [4]byte{'T', 'E', 'S', 'T'}, Version: 1, Limit: 1 << 20}

func encode(t *testing.T, f frame.Format, payloads ...string) (stream []byte) {
	t.Helper()
	for i, p := range payloads {
		var err error
		if stream, err = f.Append(stream, byte(i), []byte(p)); err != nil {
			t.Fatal(err)
		}
	}
	return stream
}

func decode(stream []byte) (payloads []string, offset int64, err error) {
	r := format.NewReader(bytes.NewReader(stream))
	for {
		_, payload, err := r.Read(nil)
		if err != nil {
			return payloads, r.Offset(), err
		}
		payloads = append(payloads, string(payload))
	}
}

func TestEveryCutIsTornAndKeepsWholeFrames(t *testing.T) {
	payloads := []string{"one", "", "three"}
	stream := encode(t, format, payloads...)
	ends := []int64{0, 25, 47, 74}
	for cut := range len(stream) + 1 {
		whole, between := slices.BinarySearch(ends, int64(cut))
		want := io.EOF
		if !between {
			whole, want = whole-1, frame.ErrTorn
		}
		got, offset, err := decode(stream[:cut])
		if !errors.Is(err, want) || !slices.Equal(got, payloads[:whole]) || offset != ends[whole] {
			t.Errorf("cut at %d: got %q, offset %d, %v", cut, got, offset, err)
		}
	}
}

func TestEveryFlippedBitIsDamage(t *testing.T) {
	stream := encode(t, format, "one", "two")
	for bit := range len(stream) * 8 {
		bad := bytes.Clone(stream)
		bad[bit/8] ^= 1 << (bit % 8)
		if _, _, err := decode(bad); !errors.Is(err, frame.ErrDamaged) {
			t.Errorf("bit %d: %v", bit, err)
		}
	}
}

func TestFaultsAreToldApart(t *testing.T) {
	newer, roomy := format, format
	newer.Version++
	roomy.Limit++
	good, zeros := encode(t, format, "one"), make([]byte, 9000)
	for name, c := range map[string]struct {
		stream []byte
		want   error
	}{
		"zero tail":  {slices.Concat(good, zeros), frame.ErrTorn},
		"hole":       {slices.Concat(good, zeros, good), frame.ErrDamaged},
		"other file": {[]byte("{}"), frame.ErrDamaged},
		"newer":      {encode(t, newer, "one"), frame.ErrNewer},
		"too large":  {encode(t, roomy, string(make([]byte, roomy.Limit)))[:frame.HeaderSize], frame.ErrTooLarge},
	} {
		if _, _, err := decode(c.stream); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if err := format.NewWriter(io.Discard).Write(0, make([]byte, roomy.Limit)); !errors.Is(err, frame.ErrTooLarge) {
		t.Errorf("writing over the limit: %v", err)
	}
}

// spy notes the address of each write.
type spy struct {
	bytes.Buffer
	from []*byte
}

func (s *spy) Write(p []byte) (int, error) {
	s.from = append(s.from, &p[0])
	return s.Buffer.Write(p)
}

func TestLargePartsAreNotCopied(t *testing.T) {
	var stream spy
	w := format.NewWriter(&stream)
	if err := w.Write(1, []byte("skip"), []byte("me")); err != nil || len(stream.from) != 1 {
		t.Fatalf("a small frame took %d writes: %v", len(stream.from), err)
	}
	large := bytes.Repeat([]byte("pixel"), 20000)
	if err := w.Write(2, []byte("head"), large, []byte("tail")); err != nil || !slices.Contains(stream.from, &large[0]) {
		t.Fatalf("the large part was copied: %v", err)
	}

	r := format.NewReader(&stream)
	for _, want := range []frame.Header{{Version: 1, Kind: 1, Size: 6}, {Version: 1, Kind: 2, Size: 100008}} {
		if got, err := r.Next(); got != want || err != nil {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
	head, body, tail := make([]byte, 4), make([]byte, len(large)), make([]byte, 4)
	if err := r.Payload(head, body, tail); err != nil || string(head)+string(tail) != "headtail" || !bytes.Equal(body, large) {
		t.Errorf("read %q and %q: %v", head, tail, err)
	}
}
