package blobfs_test

import (
	"context"
	"fmt"
	"log"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/memblob" // or s3blob, gcsblob, azureblob

	"github.com/millrace/millrace/ingest/blobfs"
	"github.com/millrace/millrace/ingest/webdataset"
)

func Example() {
	if err := listShards(context.Background(), "mem://photos/train/*.tar"); err != nil {
		log.Fatal(err)
	}
	// Output: train/0.tar 1024
}

func listShards(ctx context.Context, url string) error {
	bucketURL, path := blobfs.SplitURL(url)
	bucket, err := blob.OpenBucket(ctx, bucketURL)
	if err != nil {
		return err
	}
	defer bucket.Close()
	fsys := blobfs.New(bucket, blobfs.Options{})

	if err := bucket.WriteAll(ctx, "train/0.tar", make([]byte, 1024), nil); err != nil {
		return err
	}
	samples, err := webdataset.Open(ctx, fsys, webdataset.Options{Path: path})
	if err != nil {
		return err
	}
	for _, part := range samples.Parts() {
		fmt.Println(part.Name, part.Bytes)
	}
	return nil
}
