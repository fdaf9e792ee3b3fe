//go:build cloud

package dataset

import (
	"context"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // azblob://
	_ "gocloud.dev/blob/gcsblob"   // gs://
	_ "gocloud.dev/blob/s3blob"    // s3://

	"github.com/millrace/millrace/ingest/blobfs"
)

func openBucket(ctx context.Context, url string) (*Place, error) {
	bucketURL, path := blobfs.SplitURL(url)
	bucket, err := blob.OpenBucket(ctx, bucketURL)
	if err != nil {
		return nil, err
	}
	return &Place{FS: blobfs.New(bucket, blobfs.Options{}), Path: path, Absolute: url, Close: bucket.Close}, nil
}
