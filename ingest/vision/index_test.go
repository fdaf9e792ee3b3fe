package vision_test

import (
	"bytes"
	"sync"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/vision"
)

func drawnPhotos(n int) (files [][]byte) {
	for _, file := range ingesttest.Photos(n, 1, 1) {
		files = append(files, file.Data)
	}
	return files
}

func TestTheIndexChangesNoPixelAndStaysInItsBudget(t *testing.T) {
	const records = 24
	files := drawnPhotos(6)
	plain := vision.Batches(vision.Train(48), vision.Options{NoIndex: true})
	for budget, all := range map[int64]bool{1: false, 2000: false, 1 << 20: true} {
		indexed := prepared(t, vision.Train(48), vision.Options{IndexBudget: budget}, ingest.Dataset{Records: records})
		var afterFirst int
		for epoch := range 3 {
			var group sync.WaitGroup
			for record := range records {
				group.Go(func() {
					key := ingest.Key{Index: int64(record), Seed: uint64(epoch*records + record)}
					img := vision.Image{Data: files[record%len(files)]}
					if !bytes.Equal(put(t, indexed, key, img).Pixels, put(t, plain, key, img).Pixels) {
						t.Errorf("budget %d, epoch %d: record %d has other pixels", budget, epoch, record)
					}
				})
			}
			group.Wait()
			held, size := vision.IndexOf(indexed)
			if epoch == 0 {
				afterFirst = held
			}
			// Records that share their bytes still have an entry each.
			if held != afterFirst || (held == records) != all || int64(size) > max(budget, 4) {
				t.Errorf("budget %d, epoch %d: %d records in %d bytes; %d after the first", budget, epoch, held, size, afterFirst)
			}
		}
	}
}

func TestARecordThatChangedDoesNotUseItsOldEntry(t *testing.T) {
	indexed := vision.Batches(vision.Eval(48), vision.Options{})
	// The same size and layout, so only the checksum can tell them apart.
	for _, name := range []string{"420.jpg", "420-optimised.jpg", "orientation-2.jpg", "420.jpg"} {
		img := vision.Image{Data: readFile(t, "testdata", name)}
		want := put(t, vision.Batches(vision.Eval(48), vision.Options{NoIndex: true}), ingest.Key{}, img)
		if !bytes.Equal(put(t, indexed, ingest.Key{}, img).Pixels, want.Pixels) {
			t.Errorf("%s has other pixels", name)
		}
	}
}

func TestTheDefaultIndexFollowsTheDatasetUpToALimit(t *testing.T) {
	img := vision.Image{Data: readFile(t, "testdata", "420.jpg")}
	for dataset, want := range map[ingest.Dataset]int{
		{Records: ingest.Unknown, Bytes: ingest.Unknown}: 64 << 10,
		{Records: ingest.Unknown, Bytes: 48 << 20}:       1 << 20,
		{Records: 48, Bytes: ingest.Unknown}:             110 << 10,
		{Records: 1e9, Bytes: 1e14}:                      128 << 20,
	} {
		batcher := prepared(t, vision.Eval(8), vision.Options{}, dataset)
		put(t, batcher, ingest.Key{}, img)
		if _, size := vision.IndexOf(batcher); size != want {
			t.Errorf("%+v: %d bytes, want %d", dataset, size, want)
		}
	}
}
