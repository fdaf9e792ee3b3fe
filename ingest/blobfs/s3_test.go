//go:build engines

package blobfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/blobfs"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/internal/listing"
)

// s3Bucket opens a prefix of the test's own, through a proxy that lets meddle change each response.
func s3Bucket(t *testing.T, meddle func(*http.Response) error) *blob.Bucket {
	t.Helper()
	endpoint := os.Getenv("MILLRACE_S3_ENDPOINT")
	if endpoint == "" {
		t.Skip("MILLRACE_S3_ENDPOINT is not set")
	}
	proxy := httputil.NewSingleHostReverseProxy(formattest.Must(url.Parse(endpoint)))
	transport := &http.Transport{}
	proxy.Transport, proxy.ModifyResponse, proxy.FlushInterval = transport, meddle, -1
	server := httptest.NewServer(proxy)
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(server.Close)
	bucket := formattest.Must(blob.OpenBucket(t.Context(), fmt.Sprintf(
		"s3://%s?endpoint=%s&use_path_style=true&response_checksum_validation=when_required&prefix=%s/",
		os.Getenv("MILLRACE_S3_BUCKET"), server.URL, t.Name())))
	t.Cleanup(func() { formattest.Check(bucket.Close()) })
	return bucket
}

func upload(t *testing.T, bucket *blob.Bucket, objects map[string][]byte) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for key, data := range objects {
		group.Go(func() error { return bucket.WriteAll(t.Context(), key, data, nil) })
	}
	formattest.Check(group.Wait())
}

func TestS3IsAFileSystem(t *testing.T) {
	bucket := s3Bucket(t, nil)
	upload(t, bucket, map[string][]byte{"a/b": noise(4), "a-1": noise(2), "a/c=1%20/größe +1": noise(1), "empty": nil})
	err := fstest.TestFS(blobfs.New(bucket, blobfs.Options{}), "a/b", "a-1", "a/c=1%20/größe +1", "empty")
	// SeaweedFS, unlike S3, takes a backslash for a slash.
	if excused := regexp.MustCompile(`TestFS found errors:|\n.*Open\(.*\\.*\) succeeded, want error`); err != nil &&
		excused.ReplaceAllString(err.Error(), "") != "" {
		t.Error(err)
	}
}

func TestS3ListsPagesAndOpensWhatItListed(t *testing.T) {
	bucket := s3Bucket(t, nil)
	objects := map[string][]byte{"d/large": noise(20 << 20)} // uploaded in parts, so its ETag is no MD5
	for i := range 1010 {
		objects[fmt.Sprint("d/", i)] = noise(1)
	}
	upload(t, bucket, objects)
	fsys := blobfs.New(bucket, blobfs.Options{})
	files := formattest.Must(listing.Find(t.Context(), fsys, "d", listing.Kind{}))
	if len(files) != len(objects) {
		t.Fatalf("listed %d objects of %d", len(files), len(objects))
	}
	for _, file := range files[len(files)-2:] {
		f := formattest.Must(listing.Open(t.Context(), fsys, file))
		if got, err := io.ReadAll(f); errors.Join(err, f.Close()) != nil || !bytes.Equal(got, objects[file.Name]) {
			t.Errorf("%s: got %d bytes, and %v", file.Name, len(got), err)
		}
	}
}

func TestS3CutConnectionsGoOnFromTheirOffsets(t *testing.T) {
	var mu sync.Mutex
	var ranges []string
	bucket := s3Bucket(t, func(r *http.Response) error {
		if r.Request.Method == http.MethodGet {
			mu.Lock()
			defer mu.Unlock()
			ranges = append(ranges, r.Request.Header.Get("Range"))
			// The headers promise more, so the server drops the connection after these bytes.
			r.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(r.Body, 40_000), r.Body}
		}
		return nil
	})
	upload(t, bucket, map[string][]byte{"x": noise(100_000)})
	got, err := readInSteps(blobfs.New(bucket, blobfs.Options{}))
	mu.Lock()
	defer mu.Unlock()
	if want := []string{"bytes=0-99999", "bytes=40000-99999", "bytes=80000-99999"}; err != nil ||
		!bytes.Equal(got, noise(100_000)) || !slices.Equal(ranges, want) {
		t.Errorf("got %d bytes and %v, from %q", len(got), err, ranges)
	}
}

func TestS3ErrorsAreRetriedOnlyIfTheyMayPass(t *testing.T) {
	var status, gets atomic.Int32
	bucket := s3Bucket(t, func(r *http.Response) error {
		if r.Request.Method == http.MethodGet && gets.Add(1) == 1 {
			r.StatusCode = int(status.Load())
		}
		return nil
	})
	upload(t, bucket, map[string][]byte{"x": noise(100)})
	for code, want := range map[int32]error{http.StatusTooManyRequests: nil, http.StatusForbidden: fs.ErrPermission} {
		status.Store(code)
		gets.Store(0)
		if _, err := readInSteps(blobfs.New(bucket, blobfs.Options{})); !errors.Is(err, want) {
			t.Errorf("status %d gave %v", code, err)
		}
	}
}

func TestS3ObjectReplacedInMidRead(t *testing.T) {
	bucket := s3Bucket(t, nil)
	for _, size := range []int{1000, 5} {
		upload(t, bucket, map[string][]byte{"x": noise(1000)})
		f := formattest.Must(blobfs.New(bucket, blobfs.Options{ChunkSize: 100}).Open("x"))
		formattest.Must(io.ReadFull(f, make([]byte, 100)))
		upload(t, bucket, map[string][]byte{"x": make([]byte, size)})
		if rest, err := io.ReadAll(f); !errors.Is(errors.Join(err, f.Close()), ingest.ErrChanged) || len(rest) > 0 {
			t.Errorf("got %d more bytes, and %v", len(rest), err)
		}
	}
}
