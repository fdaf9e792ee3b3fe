//go:build cloud

package dataset

import (
	"context"
	"net/url"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // azblob://
	_ "gocloud.dev/blob/gcsblob"   // gs://
	_ "gocloud.dev/blob/s3blob"    // s3://

	"github.com/millrace/millrace/ingest/blobfs"
)

func openBucket(ctx context.Context, location string) (*Place, error) {
	bucketURL, path := blobfs.SplitURL(location)
	parsed, err := url.Parse(bucketURL)
	if err != nil {
		return nil, err
	}
	// A range of an object has no checksum, and by default the AWS SDK prints a line for each to say so.
	if query := parsed.Query(); parsed.Scheme == "s3" && !query.Has("response_checksum_validation") {
		query.Set("response_checksum_validation", "when_required")
		parsed.RawQuery = query.Encode()
	}
	bucket, err := blob.OpenBucket(ctx, parsed.String())
	if err != nil {
		return nil, err
	}
	return &Place{FS: blobfs.New(bucket, blobfs.Options{}), Path: path, Absolute: location, Close: bucket.Close}, nil
}
