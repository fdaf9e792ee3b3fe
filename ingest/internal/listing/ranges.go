package listing

import (
	"fmt"
	"regexp"
	"strconv"
)

// maxExpansion bounds the names that the ranges of one pattern may stand for.
const maxExpansion = 1 << 20

var numericRange = regexp.MustCompile(`\{(\d{1,9})\.\.(\d{1,9})\}`)

// expandRanges expands each {000..127} in a pattern, which is how WebDataset's users name their shards. As in a
// shell, numbers are padded only if a bound is.
func expandRanges(pattern string) ([]string, error) {
	m := numericRange.FindStringSubmatchIndex(pattern)
	if m == nil {
		return []string{pattern}, nil
	}
	tails, err := expandRanges(pattern[m[1]:])
	if err != nil {
		return nil, err
	}
	var bounds [2]int
	width := 0
	for i, digits := range []string{pattern[m[2]:m[3]], pattern[m[4]:m[5]]} {
		bounds[i], _ = strconv.Atoi(digits) // nine digits at most
		if len(digits) > 1 && digits[0] == '0' {
			width = max(width, len(digits))
		}
	}
	first, last := min(bounds[0], bounds[1]), max(bounds[0], bounds[1])
	if last-first >= maxExpansion/len(tails) {
		return nil, fmt.Errorf("the ranges in %q stand for more than %d names", pattern, maxExpansion)
	}
	var names []string
	for n := first; n <= last; n++ {
		for _, tail := range tails {
			names = append(names, fmt.Sprintf("%s%0*d%s", pattern[:m[0]], width, n, tail))
		}
	}
	return names, nil
}
