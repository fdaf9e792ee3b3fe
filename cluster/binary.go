package cluster

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
)

// executable returns a path to the running program. If that has been rebuilt or deleted since it started, Linux still
// has the original, and workers must not run any other.
func executable() (string, error) {
	path, err := os.Executable()
	original := fmt.Sprintf("/proc/%d/exe", os.Getpid())
	running, errRunning := os.Stat(original)
	if errRunning != nil {
		return path, err
	}
	if named, err := os.Stat(path); err != nil || !os.SameFile(running, named) {
		return original, nil
	}
	return path, nil
}

// binaryDigest tells this build of the program from others.
var binaryDigest = sync.OnceValues(func() (string, error) {
	path, err := executable()
	if err != nil {
		return "", err
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%.16x", hash.Sum(nil)), err
})
