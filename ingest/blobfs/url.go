package blobfs

import (
	"regexp"
	"strings"
)

// SplitURL splits the URL of a dataset into that of its bucket, for blob.OpenBucket, and the file, folder or glob
// within it. The path is taken as written, as the cloud vendors' own tools take it, with no percent-decoding. A
// question mark starts the driver's parameters if a name and an equals sign follow it; otherwise it is a wildcard.
func SplitURL(url string) (bucketURL, path string) {
	query := regexp.MustCompile(`\?\w+=.*`).FindString(url)
	scheme, rest, ok := strings.Cut(strings.TrimSuffix(url, query), "://")
	if !ok {
		return url, ""
	}
	bucket, path, _ := strings.Cut(rest, "/")
	return scheme + "://" + bucket + query, path
}
