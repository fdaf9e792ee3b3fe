package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/millrace/millrace/internal/shareddir"
	"github.com/millrace/millrace/profile/internal/handle"
)

// A Dir is where captures go, and where a session and its agents meet. Get one
// from [Path], or one in memory from profiletest.
type Dir handle.Dir

// Path returns the directory at path, which is created when first used. In a
// cluster it must be on storage that the driver and all workers share.
func Path(path string) Dir {
	if path == "" {
		return Dir{}
	}
	return Dir(handle.Wrap(shareddir.Disk(path)))
}

func (d Dir) files() (*shareddir.Dir, error) {
	files := handle.Files(handle.Dir(d))
	if files == nil {
		return nil, errors.New("no directory was given")
	}
	return files.Unsynced(), nil // a sync would cost more than the rest of a capture
}

// create is files for a caller who will write.
func (d Dir) create() (*shareddir.Dir, error) {
	files, err := d.files()
	if err != nil {
		return nil, err
	}
	return files, files.Make(".")
}

// safeName turns any text into one element of a path that no shell, command or
// listing treats specially.
func safeName(text string) string {
	const longest = 100
	var name strings.Builder
	for _, r := range text {
		if name.Len() >= longest {
			break
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (name.Len() == 0 || r != '.' && r != '-') {
			r = '_'
		}
		name.WriteRune(r)
	}
	if name.Len() == 0 {
		return "_"
	}
	return name.String()
}

// reserve makes a folder of its own for name, and returns it with its number:
// the first of name, name-2, name-3 and so on that is free, starting at from.
// It is claimed by committing content to file, in the folder.
func reserve(files *shareddir.Dir, name string, from int, file string, content []byte) (string, int, error) {
	for n := max(from, 1); ; n++ {
		folder := name
		if n > 1 {
			folder = fmt.Sprintf("%s-%d", name, n)
		}
		taken, err := files.Exists(folder)
		if err == nil && !taken {
			err = files.Commit(folder+"/"+file, content)
		}
		if !taken && !errors.Is(err, fs.ErrExist) {
			return folder, n, err
		}
	}
}

func rename(files *shareddir.Dir, from, to string) error {
	if files.OnDisk() {
		return os.Rename(files.Path(from), files.Path(to))
	}
	content, err := files.Read(from)
	if err != nil {
		return err
	}
	if err := files.Replace(to, content); err != nil {
		return err
	}
	return files.Remove(from)
}
