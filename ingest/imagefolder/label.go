package imagefolder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/millrace/millrace/ingest"
)

// label numbers the classes of t, and makes a part of each image.
func (s *Source) label(ctx context.Context, t *tree, opts Options) error {
	loose, classed := t.folders[t.top], 0
	delete(t.folders, t.top)
	for _, images := range t.folders {
		classed += len(images)
	}
	s.classes = slices.Clone(opts.Classes)
	// An image beside the classes is commonly a cover picture, which torchvision passes over too. But where such
	// images are the majority, the folder is more likely a flat one with, say, its thumbnails inside.
	switch {
	case classed == 0:
		s.add(loose, Unlabelled)
		return nil
	case len(loose) > classed:
		return fmt.Errorf("%d images, such as %q, lie beside class folders that hold only %d: "+
			"give a glob, such as %q for the former or %q for the latter",
			len(loose), loose[0], classed, path.Join(t.top, "*.*"), path.Join(t.top, "*/*"))
	case len(loose) > 0 && opts.Logger != nil:
		opts.Logger.WarnContext(ctx, "imagefolder: passing over images that are in no class",
			"count", len(loose), "first", loose[0])
	}

	dirs := slices.SortedFunc(maps.Keys(t.folders), func(a, b string) int {
		return cmp.Or(strings.Compare(t.class(a), t.class(b)), strings.Compare(a, b))
	})
	if len(s.classes) == 0 {
		for _, dir := range dirs {
			s.classes = append(s.classes, t.class(dir))
		}
		s.classes = slices.Compact(s.classes)
	}
	labels := make(map[string]int32, len(s.classes))
	for i, class := range s.classes {
		if _, twice := labels[class]; twice {
			return fmt.Errorf("class %q is twice in Options.Classes", class)
		}
		labels[class] = int32(i)
	}

	s.parts, s.labels = make([]ingest.Part, 0, classed), make([]int32, 0, classed)
	for _, dir := range dirs {
		label, ok := labels[t.class(dir)]
		if !ok && len(t.folders[dir]) > 0 {
			return fmt.Errorf("class %q is not among the %d of Options.Classes", t.class(dir), len(s.classes))
		}
		s.add(t.folders[dir], label)
	}
	return nil
}

func (s *Source) add(images []string, label int32) {
	s.parts = slices.Grow(s.parts, len(images))
	for _, name := range images {
		// Asking for a million sizes would take longer than all the rest.
		s.parts = append(s.parts, ingest.Part{Name: name, Records: 1, Bytes: ingest.Unknown})
		s.labels = append(s.labels, label)
	}
}
