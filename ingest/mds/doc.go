// Package mds reads and writes MosaicML Streaming's MDS datasets, version 2.
//
//	samples, err := mds.Open(ctx, os.DirFS(dir), mds.Options{})
//	for sample, err := range ingest.Records(ctx, samples) {
//		photo, err := sample.Field("image").Image()
//		label, err := sample.Field("label").Int64()
//	}
//
// A dataset is a folder of shards, plain or compressed with zstd or gzip, and an index.json that lists them and their
// columns. Each shard is a part, and each [Sample] a record. A [Field] is a sample's value for one column, which the
// column's encoding says how to read: a number, text, bytes, JSON, an image or an array. A pickled column is handed
// over as bytes, and never loaded.
package mds
