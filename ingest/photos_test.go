package ingest_test

import (
	"crypto/sha256"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

// copiesOfAPhoto returns a loader of 26 files with the same bytes.
func copiesOfAPhoto(t *testing.T, pixels vision.Options, o ingest.Options) *ingest.Loader[*vision.Batch] {
	t.Helper()
	folder, photo := fstest.MapFS{}, ingesttest.Photos(1, 1, 1)["class000/0000000.jpg"]
	for name := 'a'; name <= 'z'; name++ {
		folder[string(name)+".jpg"] = photo
	}
	o.BatchSize, o.Shuffle = 8, true
	return must(ingest.NewLoader(must(imagefolder.Open(t.Context(), folder, imagefolder.Options{})), vision.Batches(vision.Train(32), pixels), o))
}

// crops returns a digest of each image of two epochs.
func crops(t *testing.T, loader *ingest.Loader[*vision.Batch]) (sums []string) {
	t.Helper()
	for epoch := range 2 {
		for batch, err := range loader.Epoch(t.Context(), epoch) {
			check(err)
			for pixels := range slices.Chunk(batch.Data.Pixels, 3*32*32) {
				sum := sha256.Sum256(pixels)
				sums = append(sums, string(sum[:]))
			}
			batch.Release()
		}
	}
	return sums
}

func TestCropsDependOnTheSeedTheEpochAndTheRecordAlone(t *testing.T) {
	want := crops(t, copiesOfAPhoto(t, vision.Options{NoIndex: true}, ingest.Options{Workers: 1}))
	if got := crops(t, copiesOfAPhoto(t, vision.Options{}, ingest.Options{Workers: 7})); !slices.Equal(got, want) {
		t.Error("more workers and the index give other pixels")
	}

	var shared []string
	for rank := range 3 {
		shared = append(shared, crops(t, copiesOfAPhoto(t, vision.Options{}, ingest.Options{Rank: rank, Ranks: 3}))...)
	}
	slices.Sort(shared)
	if slices.Sort(want); !slices.Equal(shared, want) {
		t.Error("three ranks give other crops")
	}

	both := slices.Concat(want, crops(t, copiesOfAPhoto(t, vision.Options{}, ingest.Options{Seed: 1})))
	if slices.Sort(both); len(slices.Compact(both)) != 2*2*26 {
		t.Error("some crops are the same for two seeds, epochs or records")
	}
}

func TestTheSeekIndexTakesItsMemoryAtTheFirstBatch(t *testing.T) {
	const budget = 32 << 20
	start, loader := liveHeap(), copiesOfAPhoto(t, vision.Options{IndexBudget: budget}, ingest.Options{Workers: 1})
	for range loader.Epoch(t.Context(), 0) {
		break
	}
	first := liveHeap() - start
	crops(t, loader)
	if last := liveHeap() - start; first < budget-1<<20 || last > budget+8<<20 {
		t.Errorf("the loader held %d bytes after one batch, and %d after two epochs", first, last)
	}
	runtime.KeepAlive(loader)
}
