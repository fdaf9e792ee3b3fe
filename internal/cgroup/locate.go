package cgroup

import (
	"path"
	"slices"
	"strings"
)

// A hierarchy is where one controller keeps a process.
type hierarchy struct {
	unified bool     // v2
	dirs    []string // the process's group, then each visible parent, as paths of an fs.FS
}

// mountEscapes undoes the escapes of /proc/PID/mountinfo.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// locate finds a controller, given the text of /proc/PID/cgroup and /proc/self/mountinfo.
func locate(controller, groups, mounts string) hierarchy {
	group, unified := membership(controller, groups)
	if group == "" {
		return hierarchy{}
	}
	h := hierarchy{unified: unified}
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 {
			continue
		}
		kind, options := source[0], source[2]
		if unified && kind == "cgroup2" || !unified && kind == "cgroup" && listed(controller, options) {
			// Of several mounts, the one that shows most parents shows most limits.
			if dirs := ancestry(group, mountEscapes.Replace(mount[3]), mountEscapes.Replace(mount[4])); len(dirs) >= len(h.dirs) {
				h.dirs = dirs
			}
		}
	}
	return h
}

// membership returns the group's path. A controller that v1 holds is absent from v2.
func membership(controller, groups string) (group string, unified bool) {
	for line := range strings.SplitSeq(groups, "\n") {
		fields := strings.SplitN(line, ":", 3)
		switch {
		case len(fields) < 3:
		case listed(controller, fields[1]):
			return fields[2], false
		case fields[0] == "0":
			group = fields[2]
		}
	}
	return group, true
}

func listed(word, list string) bool { return slices.Contains(strings.Split(list, ","), word) }

// ancestry lists the folders of group and its parents under a mount of the subtree root.
func ancestry(group, root, mountPoint string) []string {
	below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || strings.HasPrefix(below, "../") {
		return nil // outside this mount, or outside our cgroup namespace
	}
	var dirs []string
	for below = path.Join(".", below); ; below = path.Dir(below) {
		dirs = append(dirs, path.Join(strings.TrimPrefix(mountPoint, "/"), below))
		if below == "." {
			return dirs
		}
	}
}
