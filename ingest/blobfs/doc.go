// Package blobfs presents an S3, Google Cloud Storage or Azure bucket as an [fs.FS], from which every format of
// ingest can read.
//
//	import _ "gocloud.dev/blob/s3blob" // the caller chooses the drivers
//
//	bucketURL, path := blobfs.SplitURL("s3://photos/train/*.tar?region=eu-west-1")
//	bucket, err := blob.OpenBucket(ctx, bucketURL)
//	defer bucket.Close()
//	shards, err := webdataset.Open(ctx, blobfs.New(bucket, blobfs.Options{}), webdataset.Options{Path: path})
//
// An object is a file, and a prefix that ends in a slash is a folder. A file is fetched in chunks, each a ranged
// request, several at a time. A request that fails or stalls is tried again with backoff, from the byte at which it
// stopped. An open file never mixes two versions of an object: if the object is replaced, reading fails with
// [github.com/millrace/millrace/ingest.ErrChanged].
package blobfs
