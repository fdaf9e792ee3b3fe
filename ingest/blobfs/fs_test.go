package blobfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/ingest/blobfs"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestIsAFileSystem(t *testing.T) {
	s := newService(map[string][]byte{
		"a/b": noise(100), "a-1": noise(7), "a/c/größe 1": noise(1), "empty": nil,
		"marked/": nil, "marked/x": noise(3), "also marked": nil, "also marked/y": noise(3),
	})
	fsys := blobfs.New(s.bucket(), blobfs.Options{ChunkSize: 16})
	if err := fstest.TestFS(fsys, "a/b", "a-1", "a/c/größe 1", "empty", "marked/x", "also marked/y"); err != nil {
		t.Error(err)
	}
	_, openErr := fsys.Open("a/nothing")
	if _, listErr := fsys.ReadDir("nothing"); !errors.Is(openErr, fs.ErrNotExist) || !errors.Is(listErr, fs.ErrNotExist) {
		t.Errorf("got %v and %v", openErr, listErr)
	}
}

func TestAKeyThatIsNoPathIsNotLostSilently(t *testing.T) {
	_, err := blobfs.New(newService(map[string][]byte{"a//b": noise(1)}).bucket(), blobfs.Options{}).ReadDir("a")
	formattest.Mentions(t, err, `"a//"`)
}

func TestListingTakesFewRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := map[string][]byte{}
		for i := range 2500 {
			objects[fmt.Sprintf("shards/train-%d", i)] = noise(1)
			objects[fmt.Sprintf("photos/%d/%d.jpg", i%15, i)] = noise(1)
		}
		s := newService(objects)
		s.latency = time.Second
		fsys, began := blobfs.New(s.bucket(), blobfs.Options{}), time.Now()
		shards := formattest.Must(tfrecord.Open(t.Context(), fsys, tfrecord.Options{Path: "shards/train-*"}))
		photos := formattest.Must(imagefolder.Open(t.Context(), fsys, imagefolder.Options{Path: "photos"}))
		if len(shards.Parts()) != 2500 || len(photos.Parts()) != 2500 || time.Since(began) > 12*s.latency {
			t.Errorf("%d shards and %d photos took %v", len(shards.Parts()), len(photos.Parts()), time.Since(began))
		}
	})
}

func TestSplitURL(t *testing.T) {
	for url, want := range map[string][2]string{
		"s3://b":                             {"s3://b", ""},
		"gs://b/a b/c=1%20/":                 {"gs://b", "a b/c=1%20/"},
		"s3://b/s-??.tar":                    {"s3://b", "s-??.tar"},
		"s3://b/s-?/day=1/*":                 {"s3://b", "s-?/day=1/*"},
		"s3://b?region=r":                    {"s3://b?region=r", ""},
		"s3://b/s-?.tar?endpoint=http://h:1": {"s3://b?endpoint=http://h:1", "s-?.tar"},
	} {
		if bucket, path := blobfs.SplitURL(url); [2]string{bucket, path} != want {
			t.Errorf("%s: got %q and %q", url, bucket, path)
		}
	}
}
