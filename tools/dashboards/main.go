// Command dashboards writes Grafana's dashboards into a folder. It takes the
// metrics' names from package semconv, as Prometheus translates them.
//
// Each dashboard has a file, which builds its queries with promql.go. grafana.go turns it into JSON.
package main

import (
	"log"
	"os"
	"path/filepath"
)

var boards = []board{fleet(), operations(), pods(), serving(), ranks(), kernels(), counters(), health()}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: dashboards FOLDER")
	}
	for _, b := range boards {
		content, err := b.render()
		if err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(os.Args[1], b.file()), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
