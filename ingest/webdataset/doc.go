// Package webdataset reads and writes WebDataset shards: tar files in which neighbouring members with one name and
// different extensions make up a sample.
//
//	samples, err := webdataset.Open(ctx, os.DirFS(dir), webdataset.Options{Path: "train-{000..127}.tar"})
//	for sample, err := range ingest.Records(ctx, samples) {
//		photo, err := sample.Bytes("jpg")
//		label, err := sample.Int64("cls")
//	}
//
// A member's name is a key, a dot and a field: "train/0001.seg.png" is the field "seg.png" of the sample "train/0001".
// Each shard is a part, and each [Sample] a record. Compression (gzip or zstd) is told by content.
package webdataset
