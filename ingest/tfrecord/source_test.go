package tfrecord_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/tfrecord"
)

var compressions = []tfrecord.Compression{"", tfrecord.Gzip, tfrecord.Zlib}

func payloads(sizes ...int) []tfrecord.Example {
	random := rand.NewChaCha8([32]byte{})
	var all []tfrecord.Example
	for _, size := range sizes {
		payload := make([]byte, size)
		formattest.Must(random.Read(payload))
		all = append(all, payload)
	}
	return all
}

func encode(compression tfrecord.Compression, records []tfrecord.Example) []byte {
	var file bytes.Buffer
	w := formattest.Must(tfrecord.NewWriter(&file, tfrecord.WriterOptions{Compression: compression}))
	for _, record := range records {
		formattest.Check(w.Write(record))
	}
	formattest.Check(w.Close())
	return file.Bytes()
}

func open(fsys fs.FS) *tfrecord.Source {
	return formattest.Must(tfrecord.Open(context.Background(), fsys, tfrecord.Options{}))
}

func oneFile(data []byte) fstest.MapFS { return fstest.MapFS{"f": {Data: data}} }

func same(a, b []tfrecord.Example) bool {
	return slices.EqualFunc(a, b, func(a, b tfrecord.Example) bool { return bytes.Equal(a, b) })
}

func TestPassesTheSuite(t *testing.T) {
	// The sizes lie around those at which buffering changes. 0x088b1f and 0x9c78 start as gzip and zlib do.
	records := payloads(0x9c78, 1, 100, 4095, 4096, 7, 16383, 16384, 20480, 3, 140_000, 4000, 4000)
	fsys := fstest.MapFS{
		"README": {Data: []byte("hello")}, "dataset_info.json": {Data: []byte("{}")}, "_SUCCESS": {},
		"empty": {}, "empty.gz": {Data: encode(tfrecord.Gzip, nil)},
	}
	var want []tfrecord.Example
	for i, compression := range compressions {
		fsys[fmt.Sprint("train-", i)] = &fstest.MapFile{Data: encode(compression, records)}
		want = append(want, records...)
	}
	fsys["z"] = &fstest.MapFile{Data: encode("", payloads(0x088b1f))}
	ingesttest.TestSource(t, open(fsys), append(want, payloads(0x088b1f)...))
}

func TestEmptyPayloads(t *testing.T) {
	want := payloads(0, 0, 5000, 0, 1, 0)
	if got := formattest.Values(t, open(oneFile(encode("", want)))); !same(got, want) {
		t.Errorf("got %d records", len(got))
	}
}

func TestEveryCutIsReported(t *testing.T) {
	records := payloads(5, 0, 40, 9)
	for _, compression := range compressions {
		file := encode(compression, records)
		for size := 1; size < len(file); size++ {
			got := formattest.Read(t, open(oneFile(file[:size])))
			if !same(got.Values, records[:len(got.Values)]) || len(got.Bad) > 0 {
				t.Fatalf("%q cut to %d bytes: wrong records", compression, size)
			}
			// The format has no end mark, so a plain file cut between two records is a whole file.
			whole := bytes.Equal(file[:size], encode(compression, got.Values))
			if !whole && (len(got.Lost) != 1 || !errors.Is(got.Lost[0], io.ErrUnexpectedEOF)) {
				t.Errorf("%q cut to %d bytes: got %v", compression, size, got.Lost)
			}
		}
	}
}

func TestEveryFlippedBitIsReported(t *testing.T) {
	records := payloads(10, 10, 10)
	const header, frame = 12, 26
	for bit := range 8 * 3 * frame {
		file := encode("", records)
		file[bit/8] ^= 1 << (bit % 8)
		got, index := formattest.Read(t, open(oneFile(file))), bit/8/frame
		if bit/8%frame < header {
			if len(got.Lost) != 1 || got.Lost[0].Index != int64(index) || !same(got.Values, records[:index]) {
				t.Fatalf("bit %d, of a length: got %+v", bit, got)
			}
		} else if len(got.Bad) != 1 || got.Bad[0].Index != int64(index) || !errors.Is(got.Bad[0], tfrecord.ErrChecksum) ||
			!same(got.Values, slices.Delete(slices.Clone(records), index, index+1)) {
			t.Fatalf("bit %d, of a payload: got %+v", bit, got)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	length := binary.LittleEndian.AppendUint64(nil, 1<<40)
	sum := bits.RotateLeft32(crc32.Checksum(length, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
	for want, file := range map[string][]byte{
		"not a TFRecord file":                    []byte("this is some other file"),
		"1099511627776 bytes is over the size":   binary.LittleEndian.AppendUint32(length, sum),
		"decompressing zlib: more data follows":  slices.Concat(encode(tfrecord.Zlib, payloads(1)), encode(tfrecord.Zlib, payloads(1))),
		"the length at byte 17: checksum mismat": append(encode("", payloads(1)), make([]byte, 100)...),
	} {
		got := formattest.Read(t, open(oneFile(file)))
		if len(got.Lost) != 1 {
			t.Fatalf("%s: got %+v", want, got)
		}
		formattest.Mentions(t, got.Lost[0], want)
	}
}

func TestAFailedReadIsNeverTheEnd(t *testing.T) {
	file := encode("", payloads(10, 10))
	dropped := fmt.Errorf("connection dropped: %w", io.EOF)
	fsys := ingesttest.FaultyFS(oneFile(file), ingesttest.Fault{Offset: int64(len(file) / 2), Err: dropped})
	got := formattest.Read(t, open(fsys))
	if len(got.Values) != 1 || len(got.Lost) != 1 || fsys.OpenFiles() != 0 {
		t.Errorf("got %+v, and left %d files open", got, fsys.OpenFiles())
	}
}

func TestAnOversizedRecordCostsOnlyItself(t *testing.T) {
	for _, compression := range compressions {
		source := open(oneFile(encode(compression, payloads(100, 50_000, 100))))
		epoch := formattest.Epochs(t, source, ingest.Options{MaxRecord: 100, Drop: ingest.Drop{Count: 1}},
			func(e tfrecord.Example) (int, error) { return len(e), nil })
		if n := epoch(); n != 2 {
			t.Errorf("%q: got %d records", compression, n)
		}
	}
}

func TestCountingReadsLittleOfLargeRecords(t *testing.T) {
	file := encode("", payloads(slices.Repeat([]int{100_000}, 20)...))
	fsys := ingesttest.CountingFS(oneFile(file))
	if n, err := open(fsys).Count(t.Context(), 0); n != 20 || err != nil || fsys.BytesRead() > int64(len(file)/10) {
		t.Errorf("got %d, %v, from %d bytes of %d", n, err, fsys.BytesRead(), len(file))
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	formattest.NoAllocations(t, open(oneFile(encode("", smallExamples(20_000)))), parseSmall)
}

func FuzzRead(f *testing.F) {
	for _, compression := range compressions {
		f.Add(encode(compression, payloads(5, 0, 40)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		formattest.Consistent(t, open(oneFile(file)))
		// A fuzzer seldom gets a length's checksum right by itself.
		if len(file) >= 8 {
			sum := bits.RotateLeft32(crc32.Checksum(file[:8], crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
			formattest.Consistent(t, open(oneFile(slices.Concat(file[:8], binary.LittleEndian.AppendUint32(nil, sum), file[8:]))))
		}
	})
}
