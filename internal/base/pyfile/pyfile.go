// Package pyfile tidies the names that Python's code objects have for their files.
package pyfile

import "strings"

// Plain returns a name in which a path from the root can only be the whole name, and then begins with a slash.
//
// Generated code may have a path inside its name, as in "<eval_with_key>.0 from /home/a/model.py:9 in forward". That
// path is left out. Code that was pickled on Windows has a drive, and a URL has a scheme. Those are left out too.
func Plain(file string) string {
	file = strings.ReplaceAll(file, `\`, "/")
	start, rest, hasSlash := strings.Cut(file, "/")
	switch {
	case !hasSlash:
		return file
	case strings.HasPrefix(start, "<"):
		start, _, _ = strings.Cut(start, " ")
		if !strings.Contains(start, ">") {
			return start + ">"
		}
		return start
	case strings.HasSuffix(start, ":"):
		return "/" + strings.TrimLeft(rest, "/")
	}
	return file
}
