// Package page holds the viewer's one page: plain ES modules that need no build
// step, load nothing from elsewhere and use only relative URLs.
package page

import "embed"

// Files has index.html and all that it loads, in one folder.
//
//go:embed *.html *.css *.js *.svg
var Files embed.FS
