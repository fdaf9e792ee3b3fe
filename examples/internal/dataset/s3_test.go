//go:build engines && cloud

package dataset_test

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"gocloud.dev/blob"

	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/blobfs"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

func s3Endpoint(tb testing.TB) string {
	tb.Helper()
	endpoint := os.Getenv("MILLRACE_S3_ENDPOINT")
	if endpoint == "" {
		tb.Skip("MILLRACE_S3_ENDPOINT is not set")
	}
	return endpoint
}

// inBucket returns the Spec of a local dataset's copy, reached through endpoint.
func inBucket(tb testing.TB, local dataset.Spec, endpoint string) dataset.Spec {
	tb.Helper()
	top, _, _ := strings.Cut(tb.Name(), "/")
	url := fmt.Sprintf("s3://%s/%s/%s?endpoint=%s&use_path_style=true", os.Getenv("MILLRACE_S3_BUCKET"), top, local.Format, endpoint)
	return dataset.Spec{Path: url, Format: local.Format}
}

func upload(tb testing.TB, local dataset.Spec) {
	tb.Helper()
	bucketURL, prefix := blobfs.SplitURL(inBucket(tb, local, s3Endpoint(tb)).Path)
	bucket := must(blob.OpenBucket(tb.Context(), bucketURL))
	defer bucket.Close()
	files := os.DirFS(local.Path)
	check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f := must(files.Open(name))
		defer f.Close()
		return bucket.Upload(tb.Context(), path.Join(prefix, name), f, &blob.WriterOptions{ContentType: "application/octet-stream"})
	}))
}

func TestEveryFormatReadsFromS3(t *testing.T) {
	endpoint := s3Endpoint(t)
	specs := everyFormat(t, ingesttest.Photos(250, 3, 1))
	for _, local := range specs {
		upload(t, local)
		for _, opts := range []ingest.Options{{}, {Shuffle: true, Rank: 1, Ranks: 3}} {
			got, want := images(t, open(t, inBucket(t, local, endpoint)), opts), images(t, open(t, local), opts)
			if len(got) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %+v: the %d images from the bucket differ from the %d on disk", local.Format, opts, len(got), len(want))
			}
		}
	}
}

// runExample fails the test unless the program passes, and returns its output.
func runExample(t *testing.T, name string, spec dataset.Spec, args ...string) string {
	t.Helper()
	args = append(args, "-data", spec.Path, "-format", spec.Format)
	out, err := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("MILLRACE_EXAMPLES"), name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func TestTheExamplesRunOnEveryFormatInS3(t *testing.T) {
	endpoint := s3Endpoint(t)
	specs := everyFormat(t, ingesttest.Photos(16, 2, 1))
	for _, local := range specs {
		upload(t, local)
		spec := inBucket(t, local, endpoint)
		var result struct{ Rows int }
		out := runExample(t, "readbench", spec, "-json", "-epochs", "1")
		if err := json.Unmarshal([]byte(out), &result); err != nil || result.Rows != 16 {
			t.Errorf("%s: readbench printed %s", spec.Format, out)
		}
		runExample(t, "trainsoak", spec, "-out", t.TempDir())
	}
}

// BenchmarkLatency times a first epoch of training from the local disk, from S3, and from S3 with 30 ms added to each
// request. The photos are the class folders in MILLRACE_PHOTOS.
func BenchmarkLatency(b *testing.B) {
	endpoint := s3Endpoint(b)
	if os.Getenv("MILLRACE_PHOTOS") == "" {
		b.Skip("MILLRACE_PHOTOS is not set")
	}
	folder := open(b, dataset.Spec{Path: os.Getenv("MILLRACE_PHOTOS")})
	distant := delayed(b, endpoint, 30*time.Millisecond)
	for _, format := range dataset.Formats[1:] {
		b.Run(format, func(b *testing.B) {
			local := must(folder.Convert(b.Context(), format, b.TempDir()))
			upload(b, local)
			for name, spec := range []dataset.Spec{local, inBucket(b, local, endpoint), inBucket(b, local, distant)} {
				b.Run([]string{"disk", "s3", "s3+30ms"}[name], func(b *testing.B) { benchmarkTraining(b, spec) })
			}
		})
	}
}

func benchmarkTraining(b *testing.B, spec dataset.Spec) {
	b.Helper()
	d, rows := open(b, spec), 0
	for b.Loop() {
		loader := must(dataset.NewLoader(d, vision.Batches(vision.Train(224), vision.Options{}), ingest.Options{Shuffle: true}))
		for batch, err := range loader.Epoch(b.Context(), 0) {
			check(err)
			rows += batch.Len
			batch.Release()
		}
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "images/s")
}

// delayed returns the endpoint of a relay that holds each request back. Responses pass within the kernel, so that the
// relay takes little of the CPUs that are being measured.
func delayed(b *testing.B, endpoint string, latency time.Duration) string {
	b.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { check(listener.Close()) })
	relay := func(client net.Conn) {
		defer client.Close()
		server := must(net.Dial("tcp", strings.TrimPrefix(endpoint, "http://")))
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }() // ends when either is closed
		for request := make([]byte, 16<<10); ; {
			n, err := client.Read(request)
			if err == nil {
				time.Sleep(latency)
				_, err = server.Write(request[:n])
			}
			if err != nil {
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "http://" + listener.Addr().String()
}
