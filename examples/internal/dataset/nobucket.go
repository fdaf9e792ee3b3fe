//go:build !cloud

package dataset

import (
	"context"
	"fmt"
)

func openBucket(_ context.Context, location string) (*Place, error) {
	return nil, fmt.Errorf("%s: to read from a bucket, build with -tags cloud", location)
}
