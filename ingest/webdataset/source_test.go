package webdataset_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/webdataset"
)

// archive returns a tar file of members given as a header, or as "name=data".
func archive(format tar.Format, members ...any) []byte {
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	for _, member := range members {
		header, ok := member.(tar.Header)
		data := ""
		if !ok {
			header.Name, data, _ = strings.Cut(member.(string), "=")
			header.Size, header.Format = int64(len(data)), format
		}
		formattest.Check(w.WriteHeader(&header))
		formattest.Must(io.WriteString(w, data))
	}
	formattest.Check(w.Close())
	return file.Bytes()
}

func plain(members ...any) []byte { return archive(tar.FormatUnknown, members...) }

func padded(file []byte, record int) []byte {
	return append(file, make([]byte, (record-len(file)%record)%record)...)
}

func open(fsys fs.FS) *webdataset.Source {
	return formattest.Must(webdataset.Open(context.Background(), fsys, webdataset.Options{}))
}

func oneShard(data []byte) fstest.MapFS { return fstest.MapFS{"s.tar": {Data: data}} }

func show(samples []webdataset.Sample) []string {
	var texts []string
	for _, sample := range samples {
		words := []string{sample.Key() + ":"}
		for name, data := range sample.Fields() {
			words = append(words, fmt.Sprintf("%s=%s", name, data))
		}
		texts = append(texts, strings.Join(words, " "))
	}
	return texts
}

func TestPassesTheSuite(t *testing.T) {
	var members []any
	var want []string
	// Small and large members in every order make a sample move between buffers.
	for i := range 27 {
		words := []string{fmt.Sprint(i, ":")}
		for field, digit := range []int{i % 3, i / 3 % 3, i / 9} {
			data := strings.Repeat(string(rune('a'+(i+field)%26)), []int{1, 3000, 20_000}[digit])
			members = append(members, fmt.Sprintf("%d.%d=%s", i, field, data))
			words = append(words, fmt.Sprintf("%d=%s", field, data))
		}
		want = append(want, strings.Join(words, " "))
	}
	file := plain(members...)
	source := open(fstest.MapFS{
		"a.tar": {Data: file}, "b.TAR.GZ": {Data: formattest.Gzipped(file)}, "sizes.json": {}, "empty.tar": {Data: plain()},
		"c.tar.zst": {Data: formattest.Must(zstd.NewWriter(nil)).EncodeAll(file, nil)},
	})
	samples := formattest.Values(t, source)
	if !slices.Equal(show(samples), slices.Repeat(want, 3)) {
		t.Fatalf("the %d samples are wrong", len(samples))
	}
	ingesttest.TestSource(t, source, samples)
}

var (
	long    = strings.Repeat("dir.v1/", 20) + "é"
	layouts = map[string]struct {
		file []byte
		want []string
	}{
		"dots":      {plain("v1.0/a.seg.png=1", "v1.0/a.JPG=2", "./b.cls="), []string{"v1.0/a: seg.png=1 jpg=2", "./b: cls="}},
		"key again": {plain("a.x=1", "b.x=2", "a.x=3"), []string{"a: x=1", "b: x=2", "a: x=3"}},
		"litter": {plain(
			tar.Header{Name: "d.1/", Typeflag: tar.TypeDir}, "d/._a.x=-", "d/a.x=1", "README=-", "d/._a.y=-", "__meta__/a.z=-",
			tar.Header{Name: "d/b.x", Typeflag: tar.TypeSymlink, Linkname: long, Format: tar.FormatGNU},
			tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "c"}}, "d/a.y=2", ".DS_Store=-",
		), []string{"d/a: x=1 y=2"}},
		"a PAX name":      {archive(tar.FormatPAX, long+".x=1", "b.x=2"), []string{long + ": x=1", "b: x=2"}},
		"a GNU name":      {archive(tar.FormatGNU, long+".x=1", "b.x=2"), []string{long + ": x=1", "b: x=2"}},
		"a USTAR prefix":  {archive(tar.FormatUSTAR, long[:140]+"a.x=1"), []string{long[:140] + "a: x=1"}},
		"usual padding":   {padded(plain("a.x=1"), 10240), []string{"a: x=1"}},
		"large padding":   {padded(plain("a.x=1"), 1<<20), []string{"a: x=1"}},
		"a name like zip": {plain("x^.x=1"), []string{"x^: x=1"}},
	}
)

func TestLayouts(t *testing.T) {
	for name, test := range layouts {
		got := formattest.Read(t, open(oneShard(test.file)))
		if !slices.Equal(show(got.Values), test.want) || len(got.Bad)+len(got.Lost) > 0 {
			t.Errorf("%s: got %q, %v, %v; want %q", name, show(got.Values), got.Bad, got.Lost, test.want)
		}
	}
}

func TestReadsWhatArchiveTarWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var members []any
		var want []string
		for i, stem := range rapid.SliceOfN(rapid.StringMatching(`([a-zé .]{1,60}x/){0,4}[a-zé ]{1,120}`), 0, 5).Draw(t, "stems") {
			data := strings.Repeat("d", rapid.IntRange(0, 1100).Draw(t, "size"))
			members = append(members, fmt.Sprintf("%s%d.x=%s", stem, i, data))
			want = append(want, fmt.Sprintf("%s%d: x=%s", stem, i, data))
		}
		var got []webdataset.Sample
		file := archive(rapid.SampledFrom([]tar.Format{tar.FormatPAX, tar.FormatGNU}).Draw(t, "format"), members...)
		for sample, err := range ingest.Records(t.Context(), open(oneShard(file))) {
			formattest.Check(err)
			got = append(got, sample)
		}
		if !slices.Equal(show(got), want) {
			t.Fatalf("got %q, want %q", show(got), want)
		}
	})
}

func TestABadSampleCostsOnlyItself(t *testing.T) {
	many := make([]any, 5000)
	for i := range many {
		many[i] = fmt.Sprint("b.", i)
	}
	for want, members := range map[string][]any{
		`"b.jpg" is in its sample twice`: {"b.jpg=1", "b.jpg=2", "b.cls=3"},
		`"b.jpg" is a hard link`:         {tar.Header{Name: "b.jpg", Typeflag: tar.TypeLink, Linkname: "a.x"}, "b.cls=3"},
		"past 4096 members":              many,
	} {
		got := formattest.Read(t, open(oneShard(plain(slices.Concat([]any{"a.x=1"}, members, []any{"c.x=2"})...))))
		if !slices.Equal(show(got.Values), []string{"a: x=1", "c: x=2"}) || len(got.Bad) != 1 || got.Bad[0].Index != 1 {
			t.Fatalf("%s: got %q, %v", want, show(got.Values), got.Bad)
		}
		formattest.Mentions(t, got.Bad[0], want)
	}

	source := open(oneShard(plain("a.x=1", "b.x=1", "b.y="+strings.Repeat("y", 2000), "b.z=1", "c.x=1")))
	epoch := formattest.Epochs(t, source, ingest.Options{MaxRecord: 1000, Drop: ingest.Drop{Count: 1}},
		func(s webdataset.Sample) (int64, error) { return s.Int64("x") })
	if n := epoch(); n != 2 {
		t.Errorf("got %d samples around an oversized one", n)
	}
}

func TestEveryCutOrZeroFillIsReported(t *testing.T) {
	file := plain("a.jpg=1", "a.cls=2", "b.jpg=3", "b.cls=4", "c.jpg=5", "c.cls=6")
	want := []string{"a: jpg=1 cls=2", "b: jpg=3 cls=4", "c: jpg=5 cls=6"}
	for at := 0; at <= len(file)-1024; at += 128 {
		damaged := map[string][]byte{"cut": file[:at], "cut, then gzipped": formattest.Gzipped(file[:at])}
		if at <= len(file)-2048 { // later, there is nothing but zeros to lose
			damaged["zero-filled"] = append(file[:at:at], make([]byte, len(file)-at)...)
			damaged["holed"] = slices.Concat(file[:at], make([]byte, 1024), file[at:])
		}
		for kind, data := range damaged {
			got := formattest.Read(t, open(oneShard(data)))
			if len(got.Lost) != 1 || len(got.Values) == len(want) || (kind != "holed" && !slices.Equal(show(got.Values), want[:len(got.Values)])) {
				t.Errorf("%s at %d: got %q, %v", kind, at, show(got.Values), got.Lost)
			}
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	good := plain("a.x=1", "b.x=2")
	flipped, badSum := slices.Clone(good), formattest.Gzipped(good)
	flipped[1024] ^= 1
	badSum[len(badSum)-6] ^= 1
	var huge bytes.Buffer
	formattest.Check(tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "a.x", Size: 1 << 40, Format: tar.FormatGNU}))
	for want, file := range map[string][]byte{
		"not a tar file":                 bytes.Repeat([]byte("text "), 200),
		"header at byte 1024 is damaged": flipped,
		"no end-of-archive mark":         good[:2048],
		"two tar files joined":           slices.Concat(good, good),
		"decompressing gzip":             badSum,
		"over the size limit":            huge.Bytes(),
		"gzip: invalid header":           append(padded(formattest.Gzipped(good), 10<<10), "more, and not gzip"...),
		"Git LFS pointer":                []byte("version https://git-lfs.github.com/spec/v1\n"),
		"xz compression":                 []byte("\xfd7zXZ\x00\x00\x04"),
		"bzip2 compression":              []byte("BZh91AY&SY...."),
	} {
		got := formattest.Read(t, open(oneShard(file)))
		if len(got.Lost) != 1 {
			t.Fatalf("%s: got %+v", want, got)
		}
		formattest.Mentions(t, got.Lost[0], want)
	}
}

func TestGzipMayComeInPiecesAndBePadded(t *testing.T) {
	file := plain("a.x=1", "b.x=2")
	pieces := slices.Concat(formattest.Gzipped(file[:700]), formattest.Gzipped(nil), formattest.Gzipped(file[700:]))
	for _, file := range [][]byte{pieces, padded(formattest.Gzipped(file), 10<<10)} {
		if got := show(formattest.Values(t, open(oneShard(file)))); !slices.Equal(got, []string{"a: x=1", "b: x=2"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestAShardThatCannotBeDecompressedIsStillListed(t *testing.T) {
	if parts := open(fstest.MapFS{"a.TAR": {}, "b.tar.xz": {}, "b.tar.idx": {}}).Parts(); len(parts) != 2 {
		t.Errorf("got %v", parts)
	}
}

func TestFields(t *testing.T) {
	sample := formattest.Values(t, open(oneShard(plain("a.png=picture", "a.cls= 12\r\n"))))[0]
	if data, err := sample.Bytes("jpg", "png"); string(data) != "picture" || err != nil {
		t.Errorf("got %q, %v", data, err)
	}
	if label, err := sample.Int64("cls"); label != 12 || err != nil {
		t.Errorf("got %d, %v", label, err)
	}
	_, err := sample.Int64("png")
	formattest.Mentions(t, err, `not an integer: "picture"`)
	if _, err = sample.Bytes("jpg"); !errors.Is(err, webdataset.ErrNoField) {
		t.Errorf("got %v", err)
	}
	formattest.Mentions(t, err, `"a" has no field ["jpg"] among ["png" "cls"]`)
}

func smallSamples(n int) *webdataset.Source {
	var members []any
	for i := range n {
		members = append(members, fmt.Sprintf("%d.cls=%d", i, i), fmt.Sprintf("%d.txt=some words", i))
	}
	return open(oneShard(plain(members...)))
}

func label(s webdataset.Sample) (int64, error) { return s.Int64("cls") }

func TestReadingDoesNotAllocate(t *testing.T) {
	formattest.NoAllocations(t, smallSamples(5000), label)
}

func BenchmarkSmallSamples(b *testing.B) {
	formattest.Benchmark(b, formattest.Epochs(b, smallSamples(100_000), ingest.Options{BatchSize: 1024}, label))
}

func FuzzRead(f *testing.F) {
	for _, test := range layouts {
		if len(test.file) < 20_000 {
			f.Add(test.file)
		}
	}
	f.Add(formattest.Gzipped(plain("a.x=1")))
	f.Fuzz(func(t *testing.T, file []byte) {
		// A fuzzer seldom gets a header's checksum right by itself.
		mended := slices.Clone(file)
		for block := range slices.Chunk(mended, 512) {
			if len(block) == 512 && string(block[257:262]) == "ustar" {
				sum := 0
				for _, b := range slices.Concat(block[:148], []byte("        "), block[156:]) {
					sum += int(b)
				}
				copy(block[148:], fmt.Sprintf("%06o\x00 ", sum))
			}
		}
		show(formattest.Consistent(t, open(fstest.MapFS{"a.tar": {Data: file}, "b.tar": {Data: mended}})))
	})
}
