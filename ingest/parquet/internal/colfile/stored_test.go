package colfile_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// anyTags returns a Snappy block that uses every form of tag, with copies from near and far that may overlap.
func anyTags(seed uint64, tags int) []byte {
	source := rand.NewChaCha8([32]byte{byte(seed)})
	rng, size := rand.New(source), 0
	var block []byte
	for range tags {
		kind, length := rng.IntN(6), 1+rng.IntN(60)
		back := 1 + rng.IntN(max(1, size>>rng.IntN(16)))
		switch {
		case size == 0 || kind == 0:
			block = append(block, byte(length-1)<<2)
		case kind < 3:
			extra := 1 + rng.IntN(4)
			length = 1 + rng.IntN(min(1<<(8*extra), 6000))
			block = append(block, byte(59+extra)<<2)
			block = binary.LittleEndian.AppendUint32(block, uint32(length-1))[:len(block)+extra]
		case kind == 3 && back < 1<<11:
			length = 4 + length%8
			block = append(block, byte(back>>8<<5|(length-4)<<2|1), byte(back))
		case kind == 4 && back < 1<<16:
			block = binary.LittleEndian.AppendUint16(append(block, byte(length-1)<<2|2), uint16(back))
		default:
			block = binary.LittleEndian.AppendUint32(append(block, byte(length-1)<<2|3), uint32(back))
		}
		if size == 0 || kind < 3 {
			block = append(block, make([]byte, length)...)
			_, _ = source.Read(block[len(block)-length:])
		}
		size += length
	}
	return append(binary.AppendUvarint(nil, uint64(size)), block...)
}

// FuzzStoredPage holds reading in place to what the decompressor makes of the same bytes.
func FuzzStoredPage(f *testing.F) {
	for seed := range uint64(20) {
		block := anyTags(seed, int(1+seed*seed))
		f.Add(block, uint16(seed*seed*seed))
		f.Add(block[:len(block)-1], uint16(100))
		f.Add(append(block, 0, 0), uint16(100))
	}
	f.Add(anyTags(0, 9000), uint16(50_000)) // so many that it gives up and decompresses
	f.Fuzz(func(t *testing.T, block []byte, step uint16) {
		size, err := snappy.DecodedLen(block)
		if err != nil || size == 0 || size > 16<<20 {
			return
		}
		want, wantErr := snappy.DecodeStrict(nil, block)
		got, err := colfile.ReadStored(block, size, 1+int(step))
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes and %v; want %d and %v", len(got), err, len(want), wantErr)
		}
	})
}
