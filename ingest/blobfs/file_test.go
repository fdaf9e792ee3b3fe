package blobfs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/blobfs"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/internal/listing"
)

func noise(n int) []byte {
	data := make([]byte, n)
	formattest.Must(rand.NewChaCha8([32]byte{byte(n)}).Read(data))
	return data
}

// serve returns a service with the one object "x".
func serve(data []byte) *service { return newService(map[string][]byte{"x": data}) }

// readInSteps reads an object in pieces too small to be fetched by themselves.
func readInSteps(fsys fs.FS) ([]byte, error) {
	f, err := fsys.Open("x")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	_, err = io.CopyBuffer(struct{ io.Writer }{&data}, f, make([]byte, 10))
	return data.Bytes(), err
}

func TestACutConnectionGoesOnFromItsOffset(t *testing.T) {
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, errors.New("connection reset"), errHang} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(noise(1000))
			s.fault = func(int) (int, error) { return 30, end } // far more cuts than attempts
			got, err := readInSteps(blobfs.New(s.bucket(), blobfs.Options{Attempts: 2}))
			if err != nil || !bytes.Equal(got, noise(1000)) || s.sent != 1000 || !slices.Equal(s.offsets[:3], []int64{0, 30, 60}) {
				t.Errorf("%v: got %d bytes and %v, from %d sent at %v", end, len(got), err, s.sent, s.offsets)
			}
		})
	}
}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		fault    error
		failures int
		requests int
		want     string
	}{
		{errors.New("503 slow down"), 5, 6, ""},
		{errors.New("503 slow down"), 6, 6, "gave up after 6 attempts"},
		{errHang, 6, 6, "no answer for 30s"},
		{fs.ErrPermission, 1, 1, "permission denied"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := serve(noise(100)), time.Now()
			s.fault = func(request int) (int, error) {
				if request < test.failures {
					return 0, test.fault
				}
				return 0, nil
			}
			_, err := readInSteps(blobfs.New(s.bucket(), blobfs.Options{}))
			if test.want != "" || err != nil {
				formattest.Mentions(t, err, "read x: ", test.want)
			}
			if (err == nil) != (test.want == "") || len(s.offsets) != test.requests || errors.Is(err, context.Canceled) {
				t.Errorf("%v: got %v after %d requests", test.fault, err, len(s.offsets))
			}
			if test.requests == 6 && time.Since(began) < 1500*time.Millisecond {
				t.Errorf("%v: five waits took only %v", test.fault, time.Since(began))
			}
		})
	}
}

func TestAReplacedObjectIsAnError(t *testing.T) {
	other := bytes.Repeat([]byte{1}, 100)
	for name, test := range map[string]struct {
		age, pause  time.Duration // before it is opened, and before it is replaced
		replacement []byte
	}{
		"by one of the same size":   {time.Hour, 0, other},
		"by a shorter one":          {time.Hour, 0, other[:5]},
		"within the same second":    {0, 0, other},
		"after its second was over": {0, time.Minute, other},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(nil)
			s.put("x", noise(100), time.Now().Add(-test.age))
			f := formattest.Must(blobfs.New(s.bucket(), blobfs.Options{ChunkSize: 10}).Open("x"))
			defer f.Close()
			time.Sleep(test.pause)
			formattest.Must(io.ReadFull(f, make([]byte, 10)))
			s.put("x", test.replacement, time.Now())
			if rest, err := io.ReadAll(f); !errors.Is(err, ingest.ErrChanged) || !bytes.HasPrefix(noise(100)[10:], rest) {
				t.Errorf("%s: got %d more bytes, and %v", name, len(rest), err)
			}
		})
	}
}

// readListed reads a file as the formats do, and returns the number of requests that this took.
func readListed(t *testing.T, s *service, fsys fs.FS, file listing.File) (data []byte, requests int, err error) {
	t.Helper()
	s.requests = 0
	f, err := listing.Open(t.Context(), fsys, file)
	if err != nil {
		return nil, s.requests, err
	}
	defer f.Close()
	data = make([]byte, 10)
	_, err = f.(io.ReaderAt).ReadAt(data, 0)
	return data, s.requests, err
}

func TestAListedObjectCostsOneRequestOnceItsSecondIsOver(t *testing.T) {
	for name, test := range map[string]struct {
		age, pause time.Duration // before it is listed, and before it is read
		requests   []int
	}{
		"an old one":                   {time.Hour, 0, []int{1, 1}},
		"one older than its neighbour": {time.Minute, 0, []int{1, 1}},
		"a new one":                    {0, 0, []int{2, 2}},
		"a new one, uploaded in parts": {0, 0, []int{3, 2}},
		"a new one, later":             {0, time.Minute, []int{2, 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(nil)
			s.digests = !strings.Contains(name, "in parts")
			s.put("x", noise(100), time.Now().Add(-test.age))
			s.put("y", noise(1), time.Now())
			fsys := blobfs.New(s.bucket(), blobfs.Options{})
			file := formattest.Must(listing.Find(t.Context(), fsys, "", listing.Kind{}))[0]
			time.Sleep(test.pause)
			for _, want := range test.requests {
				if got, requests, err := readListed(t, s, fsys, file); err != nil || !bytes.Equal(got, noise(100)[:10]) || requests != want {
					t.Errorf("%s: got %v after %d requests; want %d", name, err, requests, want)
				}
			}
			s.put("x", noise(101)[:100], time.Now())
			if _, _, err := readListed(t, s, fsys, file); !errors.Is(err, ingest.ErrChanged) {
				t.Errorf("%s: reading its replacement gave %v", name, err)
			}
		})
	}
}

func TestTheSameContentUploadedAgainIsNoChange(t *testing.T) {
	s := serve(noise(100))
	s.digests = true
	fsys := blobfs.New(s.bucket(), blobfs.Options{})
	file := formattest.Must(listing.Find(t.Context(), fsys, "", listing.Kind{}))[0]
	s.put("x", noise(100), time.Now())
	if _, _, err := readListed(t, s, fsys, file); err != nil {
		t.Error(err)
	}
}

func TestASmallFileCostsOneRequestUnlessItIsCut(t *testing.T) {
	for cut, want := range map[error]int{nil: 1, io.ErrUnexpectedEOF: 4} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(noise(100))
			s.fault = func(int) (int, error) { return 60, cut }
			buffer, err := listing.ReadFile(t.Context(), blobfs.New(s.bucket(), blobfs.Options{}), "x", nil)
			if err != nil || !bytes.Equal(buffer.Bytes, noise(100)) || s.requests != want {
				t.Errorf("%v: got %v after %d requests", cut, err, s.requests)
			}
		})
	}
}

func TestRequestsOverlapWithinTheBudget(t *testing.T) {
	for budget, want := range map[int64]int{1: 1, 300: 4, 1 << 20: 8} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(noise(10_000))
			s.latency = time.Second
			fsys := blobfs.New(s.bucket(), blobfs.Options{ChunkSize: 100, Budget: budget})
			for range 2 { // the second time shows that the budget was given back
				s.requests, s.atOnce = 0, 0
				began := time.Now()
				got, err := readInSteps(fsys)
				if err != nil || !bytes.Equal(got, noise(10_000)) || s.requests != 101 {
					t.Fatalf("got %d bytes and %v, from %d requests", len(got), err, s.requests)
				}
				if rounds := int(time.Since(began) / s.latency); s.atOnce != want || rounds > 100/want+5 {
					t.Errorf("budget %d: %d requests at once, in %d rounds", budget, s.atOnce, rounds)
				}
			}
		})
	}
}

func TestRandomAccessWithRandomFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data, random := noise(5000), rand.New(rand.NewPCG(1, 1))
		s := serve(data)
		s.latency = time.Millisecond
		s.fault = func(request int) (int, error) { return 1 + request*7%200, io.ErrUnexpectedEOF }
		f := formattest.Must(blobfs.New(s.bucket(), blobfs.Options{ChunkSize: 128, Budget: 512}).Open("x"))
		defer f.Close()
		type file interface {
			io.ReadSeeker
			io.ReaderAt
		}
		for step := range 2000 {
			size, offset, action := random.IntN(400), random.Int64N(5100), random.IntN(6)
			at := formattest.Must(f.(file).Seek(0, io.SeekCurrent))
			model := bytes.NewReader(data)
			formattest.Must(model.Seek(at, io.SeekStart))
			do := func(f file) (p []byte, short bool) {
				p = make([]byte, size)
				var n int
				switch action {
				case 0:
					n, _ = f.ReadAt(p, offset)
					return p[:n], n < size
				case 1:
					formattest.Must(f.Seek(offset, io.SeekStart))
				case 2:
					formattest.Must(f.Seek(offset%300, io.SeekCurrent))
				}
				n, err := io.ReadFull(f, p)
				return p[:n], err != nil
			}
			got, gotShort := do(f.(file))
			if want, wantShort := do(model); !bytes.Equal(got, want) || gotShort != wantShort {
				t.Fatalf("step %d: got %d bytes, want %d", step, len(got), len(want))
			}
		}
	})
}

func TestCancellingEndsARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(noise(1000))
		s.fault = func(int) (int, error) { return 0, errHang }
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := readInSteps(blobfs.New(s.bucket(), blobfs.Options{}).WithContext(ctx))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second || strings.Contains(err.Error(), "gave up") {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
