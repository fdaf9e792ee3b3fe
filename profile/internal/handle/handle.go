// Package handle lets profiletest make a profile.Dir, without profile exporting
// what one is made of.
package handle

import "github.com/millrace/millrace/internal/shareddir"

// Dir is the type under profile.Dir.
type Dir struct{ files *shareddir.Dir }

// Wrap returns the Dir of files.
func Wrap(files *shareddir.Dir) Dir { return Dir{files} }

// Files returns the files of d, or nil if it is the zero value.
func Files(d Dir) *shareddir.Dir { return d.files }
