package recordfile_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/recordfile"
)

func file(text string) fstest.MapFS { return fstest.MapFS{"a": {Data: []byte(text)}} }

func open(tb testing.TB, fsys fs.FS, split bufio.SplitFunc) *recordfile.Source {
	tb.Helper()
	return formattest.Must(recordfile.Open(tb.Context(), fsys, split, recordfile.Options{}))
}

func TestRecordsOfAnySizeComeFromPlainAndCompressedFiles(t *testing.T) {
	var records [][]byte
	var plain []byte
	random := rand.NewChaCha8([32]byte{})
	// A length of 376 makes the file begin as zlib's do, and the next record ends with the first buffer.
	for _, size := range []int{376, 64<<10 - 384, 0, 1, 5000, 200_000, 7} {
		record := make([]byte, size)
		formattest.Must(random.Read(record))
		records = append(records, record)
		plain = append(binary.LittleEndian.AppendUint32(plain, uint32(size)), record...)
	}
	ingesttest.TestSource(t, open(t, fstest.MapFS{
		"a.rec":     {Data: plain},
		"b.rec.GZ":  {Data: formattest.Gzipped(plain)},
		"c.rec.zst": {Data: formattest.Must(zstd.NewWriter(nil)).EncodeAll(plain, nil)},
		"empty":     {},
		"_SUCCESS":  {Data: []byte("not records")},
	}, afterLength), append(append(records, records...), records...))
}

func TestNothingIsLostSilentlyAndNoFragmentPassesForARecord(t *testing.T) {
	// lines passes over comments, and knows some words that make it misbehave.
	lines := func(data []byte, atEOF bool) (int, []byte, error) {
		n, line, err := bufio.ScanLines(data, atEOF)
		switch string(line) {
		case "#":
			line = nil
		case "last":
			err = bufio.ErrFinalToken
		case "eof":
			err = io.EOF
		case "stuck":
			n = 0
		case "far":
			n = len(data) + 1
		}
		return n, line, err
	}
	packed := formattest.Gzipped([]byte("one\ntwo"))
	for name, c := range map[string]struct {
		fsys       fs.FS
		split      bufio.SplitFunc
		want, lost string
	}{
		"no last newline":     {file("one\r\n\r\ntwo"), lines, "[one  two]", ""},
		"comments at the end": {file("#\none\n#\n#\ntwo\n#"), lines, "[one two]", ""},
		"a final token":       {file("one\nlast\ntwo\n"), lines, "[one last]", ""},
		"a split that fails":  {file("one\neof\ntwo\n"), lines, "[one]", "splitting: EOF"},
		"a split that sticks": {file("one\nstuck\n"), lines, "[one]", "advanced by 0 of 6"},
		"a split that leaps":  {file("one\nfar\n"), lines, "[one]", "advanced by 5 of 4"},
		"a cut record":        {file("\x01\x00\x00\x00a\x09\x00\x00\x00b"), afterLength, "[a]", "cut short"},
		"a failed read":       {ingesttest.FaultyFS(file("one\ntwo\n"), ingesttest.Fault{Offset: 6}), lines, "[one]", "injected"},
		"a cut gzip file":     {fstest.MapFS{"a.gz": {Data: packed[:len(packed)-4]}}, lines, "[one]", "cut short"},
		"not gzip":            {fstest.MapFS{"a.gz": {Data: []byte("one\ntwo\nthree\n")}}, lines, "[]", "gzip"},
		"a Git LFS pointer":   {file("version https://git-lfs.github.com/spec/v1\n"), lines, "[]", "git lfs pull"},
	} {
		got := formattest.Read(t, open(t, c.fsys, c.split))
		if fmt.Sprintf("%s", got.Values) != c.want || len(got.Bad) > 0 || (len(got.Lost) > 0) != (c.lost != "") ||
			!strings.Contains(fmt.Sprint(got.Lost), c.lost) {
			t.Errorf("%s: got %s, with %v and %v", name, got.Values, got.Bad, got.Lost)
		}
	}
}

func TestARecordWithNoEndIsRefusedAtTheLimit(t *testing.T) {
	fsys := ingesttest.CountingFS(file(strings.Repeat("x", 8<<20)))
	loader := formattest.Must(ingest.NewLoader(open(t, fsys, bufio.ScanLines), ingest.Slices[[]byte](), ingest.Options{MaxRecord: 100 << 10}))
	var last error
	for _, err := range loader.Epoch(t.Context(), 0) {
		last = err
	}
	if !errors.Is(last, ingest.ErrTooLarge) || fsys.BytesRead() > 1<<20 {
		t.Errorf("%v, after %d bytes", last, fsys.BytesRead())
	}
}

func TestOpenNeedsFilesAndASplitFunction(t *testing.T) {
	if _, err := recordfile.Open(t.Context(), file("a"), bufio.ScanLines, recordfile.Options{Path: "*.rec"}); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	_, err := recordfile.Open(t.Context(), file("a"), nil, recordfile.Options{})
	formattest.Mentions(t, err, "recordfile: ", "split function")
}

func length(record []byte) (int, error) { return len(record), nil }

func TestAWarmLoaderAllocatesNothingForEachRecord(t *testing.T) {
	formattest.NoAllocations(t, open(t, file(strings.Repeat("a line of text\n", 20_000)), bufio.ScanLines), length)
}
