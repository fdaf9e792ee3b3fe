package ingest_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	parquetgo "github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/parquet"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

// A layout is the shape of a dataset on disk. Its records are noise, of half to
// one and a half times size, with their number in the dataset at both ends.
type layout struct {
	shards, records, size int // records in each shard
	compressed            bool
}

func (l layout) make() [][][]byte {
	noise := rand.NewChaCha8([32]byte{})
	shards := make([][][]byte, l.shards)
	for number := range l.shards * l.records {
		record := make([]byte, l.size/2+number*7919%l.size)
		must(noise.Read(record))
		binary.LittleEndian.PutUint64(record, uint64(number))
		copy(record[len(record)-8:], record[:8])
		shards[number/l.records] = append(shards[number/l.records], record)
	}
	return shards
}

// A format writes shards of records into a folder, and opens them again.
type format struct {
	name    string
	sharded bool
	write   func(dir string, shards [][][]byte, compressed bool)
	open    func(context.Context, fs.FS) onDisk
}

// onDisk is a dataset in a real format.
type onDisk struct {
	dataset
	parts []ingest.Part
	index func() (*ingest.Index, error)
}

type row struct {
	Data []byte `parquet:"data,plain"`
}

var formats = []format{
	{"folder", false, writeFolder, func(ctx context.Context, fsys fs.FS) onDisk {
		return numbered(ctx, must(imagefolder.Open(ctx, fsys, imagefolder.Options{})), func(i vision.Image) []byte { return i.Data })
	}},
	{"parquet", true, eachShard(".parquet", writeParquet), func(ctx context.Context, fsys fs.FS) onDisk {
		return numbered(ctx, must(parquet.Open[row](ctx, fsys, parquet.Options{})), func(r row) []byte { return r.Data })
	}},
	{"tfrecord", true, eachShard(".tfrecord", writeTFRecord), func(ctx context.Context, fsys fs.FS) onDisk {
		return numbered(ctx, must(tfrecord.Open(ctx, fsys, tfrecord.Options{})), func(e tfrecord.Example) []byte { return must(e.Feature("data").Bytes()) })
	}},
	{"webdataset", true, eachShard(".tar", writeTar), func(ctx context.Context, fsys fs.FS) onDisk {
		return numbered(ctx, must(webdataset.Open(ctx, fsys, webdataset.Options{})), func(s webdataset.Sample) []byte { return must(s.Bytes("bin")) })
	}},
	{"mds", true, writeMDS, func(ctx context.Context, fsys fs.FS) onDisk {
		return numbered(ctx, must(mds.Open(ctx, fsys, mds.Options{})), func(s mds.Sample) []byte { return must(s.Field("data").Bytes()) })
	}},
}

func (f format) create(t *testing.T, l layout) fs.FS {
	t.Helper()
	dir := t.TempDir()
	f.write(dir, l.make(), l.compressed)
	return os.DirFS(dir)
}

func writeFolder(dir string, shards [][][]byte, _ bool) {
	for number, record := range slices.Concat(shards...) {
		check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%06d.jpg", number)), record, 0o666))
	}
}

func eachShard(extension string, write func(io.Writer, [][]byte, bool)) func(string, [][][]byte, bool) {
	return func(dir string, shards [][][]byte, compressed bool) {
		for i, records := range shards {
			var file bytes.Buffer
			write(&file, records, compressed)
			check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%03d%s", i, extension)), file.Bytes(), 0o666))
		}
	}
}

// when returns value if on is true, and otherwise the zero value.
func when[V any](on bool, value V) (zero V) {
	if on {
		return value
	}
	return zero
}

func writeParquet(file io.Writer, records [][]byte, compressed bool) {
	options := []parquetgo.WriterOption{parquetgo.MaxRowsPerRowGroup(100), parquetgo.SkipPageBounds("data"), parquetgo.DataPageStatistics(false)}
	if compressed {
		options = append(options, parquetgo.Compression(&parquetgo.Snappy))
	}
	w := parquetgo.NewGenericWriter[row](file, options...)
	for _, record := range records {
		must(w.Write([]row{{record}}))
	}
	check(w.Close())
}

func writeTFRecord(file io.Writer, records [][]byte, compressed bool) {
	w := must(tfrecord.NewWriter(file, tfrecord.WriterOptions{Compression: when(compressed, tfrecord.Gzip)}))
	for _, record := range records {
		var b tfrecord.Builder
		b.Bytes("data", record)
		check(w.Write(b.Example()))
	}
	check(w.Close())
}

func writeTar(file io.Writer, records [][]byte, compressed bool) {
	w := must(webdataset.NewWriter(file, webdataset.WriterOptions{Compression: when(compressed, webdataset.Gzip)}))
	for i, record := range records {
		check(w.Write(fmt.Sprint(i), webdataset.Field{Name: "bin", Data: record}))
	}
	check(w.Close())
}

// writeMDS cuts by size, so its shards are only about those asked for.
func writeMDS(dir string, shards [][][]byte, compressed bool) {
	all := slices.Concat(shards...)
	opts := mds.WriterOptions{Compression: when(compressed, mds.Zstd), ShardSize: int64((len(slices.Concat(all...))+16*len(all))/len(shards) + 1024)}
	w := must(mds.Create(dir, []mds.Column{{Name: "data", Encoding: "bytes"}}, opts))
	for _, record := range all {
		check(w.Write(record))
	}
	check(w.Close())
}

// numbered reads src in listing order, to learn where each record of a layout is.
func numbered[T any](ctx context.Context, src ingest.Source[T], data func(T) []byte) onDisk {
	d := onDisk{parts: src.Parts(), index: func() (*ingest.Index, error) { return ingest.BuildIndex(ctx, src) }}
	for part := range d.parts {
		var index int64
		for record, err := range src.Read(ctx, part, 0, nil) {
			if check(err); idOf(data(record.Value)) != (id{0, int64(len(d.ids))}) {
				panic("the records are not in the order in which they were written")
			}
			d.ids = append(d.ids, id{part, index})
			index++
		}
	}
	identify := func(value T) id {
		if stamp := idOf(data(value)); stamp.Part == 0 {
			return d.ids[stamp.Index]
		}
		return id{Part: -1}
	}
	d.loader = func(o ingest.Options) (*ingest.Loader[[]ingest.Key], error) {
		return ingest.NewLoader(src, keys(identify, o.Seed%2 == 0), o)
	}
	return d
}

func TestGuaranteesOnEveryFormat(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			var datasets []dataset
			for _, l := range []layout{{3, 21, 600, false}, {1, 37, 6000, false}, {9, 5, 3000, false}, {2, 20, 100, true}} {
				d := f.open(t.Context(), f.create(t, l))
				if len(d.ids) != l.shards*l.records {
					t.Fatalf("%+v has %d records", l, len(d.ids))
				}
				datasets = append(datasets, d.dataset)
			}
			for name, guarantee := range guarantees {
				t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
					guarantee(t, datasets[rapid.IntRange(0, len(datasets)-1).Draw(t, "layout")])
				}))
			}
		})
	}
}

func TestRanksTogetherReadLittleMoreThanTheDataset(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			disk := ingesttest.CountingFS(f.create(t, layout{shards: 40, records: 9, size: 3000}))
			d := f.open(t.Context(), disk)
			index, size := must(d.index()), sizeOf(disk)
			rapid.Check(t, func(t *rapid.T) {
				o := drawOrder(t)
				o.Ranks, o.Index = rapid.IntRange(1, 4).Draw(t, "few ranks"), index
				before := disk.BytesRead()
				for rank := range o.Ranks {
					take(t, d.open(t, drawSpeed(t, o, rank)), 0, all)
				}
				if share := float64(disk.BytesRead()-before) / float64(size); share < 0.5 || share > 1.2 || disk.OpenFiles() != 0 {
					t.Fatalf("%d ranks read %.2f of the dataset, and left %d files open", o.Ranks, share, disk.OpenFiles())
				}
			})
		})
	}
}

func sizeOf(fsys fs.FS) (size int64) {
	for _, entry := range must(fs.ReadDir(fsys, ".")) {
		size += must(entry.Info()).Size()
	}
	return size
}

func TestStartingAndResumingReadOnlyWhatTheyNeed(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			disk := ingesttest.CountingFS(f.create(t, layout{shards: 60, records: 20, size: 3000}))
			d, size := f.open(t.Context(), disk), sizeOf(disk)
			o := ingest.Options{BatchSize: 10, Shuffle: true, Window: 128 << 10, Readers: 2, Prefetch: 2}
			firstBatch := func(what string, o ingest.Options) {
				synctest.Test(t, func(t *testing.T) {
					before, loader := disk.BytesRead(), d.open(t, o)
					for _, err := range loader.Epoch(t.Context(), 0) {
						check(err)
						synctest.Wait() // for all the reading ahead that there can be
						break
					}
					// Formats read ahead by a whole shard of this size, and up to 34 are open.
					if share := float64(disk.BytesRead()-before) / float64(size); share > 0.6 || loader.Stats().ScannedParts != 0 {
						t.Errorf("%s: one batch took %.2f of the dataset, and a scan of %d parts", what, share, loader.Stats().ScannedParts)
					}
				})
			}
			firstBatch("one rank", o)

			loader := d.open(t, o)
			take(t, loader, 0, 110)
			resumed := o
			resumed.Resume = []ingest.State{loader.State()}
			firstBatch("resumed", resumed)

			o.Ranks = 2
			loader = d.open(t, o)
			want := take(t, loader, 0, all)
			if scanned, uncounted := loader.Stats().ScannedParts, d.parts[0].Records == ingest.Unknown; scanned != when(uncounted, len(d.parts)) {
				t.Errorf("two ranks scanned %d of %d parts", scanned, len(d.parts))
			}
			o.Index = must(d.index())
			firstBatch("two ranks with an index", o)
			sameBatches(t, take(t, d.open(t, o), 0, all), want)
		})
	}
}

// The datasets on which loaders are compared are 12 shards of 500 photos of 110
// KB, in 100 classes. Here they and the window are 64 times smaller.
func TestADatasetSortedByClassIsMixed(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			d := f.open(t.Context(), f.create(t, layout{shards: 12, records: 500, size: 110_000 / 64}))
			class := map[id]int{}
			for number, r := range d.ids {
				class[r] = number / 60
			}
			for seed := range uint64(3) {
				batches := take(t, d.open(t, ingest.Options{Shuffle: true, Seed: seed, Window: 128 << 20 / 64}), 0, all)
				sum := 0
				for _, batch := range batches {
					classes := map[int]bool{}
					for _, key := range batch {
						classes[class[id{key.Part, key.Index}]] = true
					}
					sum += len(classes)
				}
				mean := float64(sum) / float64(len(batches))
				if t.Logf("seed %d: %.1f classes in a batch of 32", seed, mean); mean < 15 {
					t.Error("want 15")
				}
			}
		})
	}
}

func TestAFileThatFailsHalfWayCostsOnlyItsOwnRecords(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			disk := &switched{f.create(t, layout{shards: 4, records: 90, size: 6000})}
			d := f.open(t.Context(), disk)
			index := must(d.index())
			files := must(fs.Glob(disk, "*1.*"))
			disk.FS = ingesttest.FaultyFS(disk.FS, ingesttest.Fault{Path: files[0], Offset: must(fs.Stat(disk, files[0])).Size() / 2})

			_, err := drain(t.Context(), d.open(t, ingest.Options{}))
			mentions(t, err, files[0])
			if _, rest := errors.AsType[*ingest.PartError](err); rest != f.sharded || !errors.Is(err, ingesttest.ErrInjected) {
				t.Fatalf("got %v", err)
			}

			seen, o := tally{}, ingest.Options{Shuffle: true, Ranks: 3, Index: index, Drop: ingest.Drop{Share: 1}}
			var dropped int64
			for o.Rank = range o.Ranks {
				loader := d.open(t, o)
				batches := take(t, loader, 0, all)
				if seen.add(batches); len(batches) != 4 {
					t.Errorf("rank %d got %d batches", o.Rank, len(batches))
				}
				dropped += loader.Stats().Dropped
			}
			if dropped == 0 || int64(len(seen))+dropped != int64(len(d.ids)) {
				t.Errorf("of %d records, %d came and %d were dropped", len(d.ids), len(seen), dropped)
			}
			for _, r := range d.ids {
				if seen[r] != 1 && r.Part != 1 {
					t.Fatalf("record %v came %d times", r, seen[r])
				}
			}
		})
	}
}

// switched is a file system that a test can replace after it has been listed.
type switched struct{ fs.FS }
