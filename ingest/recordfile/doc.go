// Package recordfile reads files of your own format, given a [bufio.SplitFunc] that finds where each record ends.
//
//	lines, err := recordfile.Open(ctx, os.DirFS(dir), bufio.ScanLines, recordfile.Options{Path: "*.jsonl.gz"})
//	loader, err := ingest.NewLoader(lines, ingest.Map(parse, ingest.Slices[event]()), ingest.Options{Shuffle: true})
//
// Each file is a part, and each token a record. Parse records in [ingest.Map], which runs on all of a loader's workers.
// A file named *.gz or *.zst is decompressed: content cannot tell, as a format of your own may begin with any bytes.
//
// For a format whose records depend on a header, or on each other, implement [ingest.Source].
package recordfile
