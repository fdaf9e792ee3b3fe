package recordfile_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/recordfile"
)

// afterLength splits a file in which each record follows its length, in four bytes.
func afterLength(data []byte, _ bool) (advance int, record []byte, err error) {
	if len(data) >= 4 {
		if end := 4 + int(binary.LittleEndian.Uint32(data)); end <= len(data) {
			return end, data[4:end], nil
		}
	}
	return 0, nil, nil // more is needed
}

// A benchmark of a format of your own.
func Example() {
	ctx := context.Background()
	fsys := fstest.MapFS{"a.rec": {Data: []byte("\x02\x00\x00\x00hi\x05\x00\x00\x00there")}} // or os.DirFS(dir)

	records, err := recordfile.Open(ctx, fsys, afterLength, recordfile.Options{Path: "*.rec"})
	if err != nil {
		log.Fatal(err)
	}
	loader, err := ingest.NewLoader(records, ingest.Slices[[]byte](), ingest.Options{Shuffle: true})
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		batch.Release()
	}
	stats := loader.Stats() // print it whole for the rate, the waits and the bottleneck
	fmt.Println(stats.Records, "records of", stats.Bytes, "bytes in all")
	// Output: 2 records of 7 bytes in all
}

func Example_jsonLines() {
	ctx := context.Background()
	fsys := fstest.MapFS{"events.jsonl": {Data: []byte(`{"user": "ann"}` + "\n" + `{"user": "bo"}`)}}

	type event struct{ User string }
	parse := func(_ context.Context, _ ingest.Key, line []byte) (e event, err error) {
		err = json.Unmarshal(line, &e)
		return e, err
	}
	lines, err := recordfile.Open(ctx, fsys, bufio.ScanLines, recordfile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	loader, err := ingest.NewLoader(lines, ingest.Map(parse, ingest.Slices[event]()), ingest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for batch, err := range loader.Epoch(ctx, 0) {
		fmt.Println(batch.Data, err)
	}
	// Output: [{ann} {bo}] <nil>
}
