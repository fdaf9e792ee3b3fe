package imagefolder

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/ingest/internal/listing"
)

// defaultExtensions has torchvision's .ppm and .pgm although vision cannot decode them: an error is better than a
// dataset that silently shrinks.
func defaultExtensions() []string {
	return []string{".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".jpe", ".jfif", ".ppm", ".pgm"}
}

// hidden differs from [listing.Hidden] in the underscore, with which cameras start the names of photos: _DSC0001.JPG.
func hidden(base string) bool { return strings.HasPrefix(base, ".") || base == "__MACOSX" }

// A tree is the images that a path stands for.
type tree struct {
	top        string // the folder that holds the classes
	extensions []string

	mu      sync.Mutex
	folders map[string][]string // the paths of each folder's images, sorted; empty folders too
	other   string              // the first, by name, of the files that are not images
}

func list(ctx context.Context, fsys fs.FS, opts Options) (*tree, error) {
	t := &tree{top: listing.Base(opts.Path), folders: map[string][]string{}}
	for _, extension := range opts.Extensions {
		t.extensions = append(t.extensions, "."+strings.TrimPrefix(extension, "."))
	}
	if len(t.extensions) == 0 {
		t.extensions = defaultExtensions()
	}
	roots, err := listing.Match(ctx, fsys, opts.Path, hidden)
	if err != nil {
		return nil, err
	}
	if len(roots) == 1 && roots[0].Name == path.Clean(opts.Path) {
		if t.top = roots[0].Name; roots[0].File != nil {
			t.top = path.Dir(t.top)
		}
	}
	if err := listing.Walk(ctx, fsys, listing.Folders(roots), hidden, t.add); err != nil {
		return nil, err
	}
	matched := map[string][]string{}
	for _, root := range roots {
		if root.File != nil && (root.Named || t.accept(".", root.Name)) {
			dir := path.Dir(root.Name)
			matched[dir] = append(matched[dir], root.Name)
		}
	}
	for dir, images := range matched {
		images = append(images, t.folders[dir]...)
		slices.Sort(images)
		t.folders[dir] = slices.Compact(images)
	}
	for _, images := range t.folders {
		if len(images) > 0 {
			return t, nil
		}
	}
	return nil, listing.Empty(fmt.Sprintf("images (%s)", strings.Join(t.extensions, " ")), opts.Path, t.other)
}

// add records one folder. Folders are added concurrently, which spreads the sorting over the CPUs.
func (t *tree) add(dir string, files []fs.DirEntry) error {
	prefix := ""
	if dir != "." {
		prefix = dir + "/"
	}
	images := make([]string, 0, len(files))
	for _, file := range files {
		if t.accept(dir, file.Name()) {
			images = append(images, prefix+file.Name())
		}
	}
	slices.Sort(images)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.folders[dir] = images
	return nil
}

func (t *tree) accept(dir, name string) bool {
	for _, extension := range t.extensions {
		if at := len(name) - len(extension); at >= 0 && strings.EqualFold(name[at:], extension) {
			return true
		}
	}
	name = path.Join(dir, name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.other == "" || name < t.other {
		t.other = name
	}
	return false
}

// class returns the class that a folder belongs to, which is empty for the top.
func (t *tree) class(dir string) string {
	if dir == t.top {
		return ""
	}
	class, _, _ := strings.Cut(strings.TrimPrefix(dir, t.top+"/"), "/")
	return class
}
