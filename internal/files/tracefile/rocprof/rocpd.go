package rocprof

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// This file reads what a rocpd database says of its processes, and rocpdevents.go reads what they did. Both follow
// version 3 of the schema, which is in rocprofiler-sdk's source/share/rocprofiler-sdk-rocpd, and the code that fills
// it, which is in source/lib/output/generateRocpd.cpp.

const (
	processTable  = "rocpd_info_process"
	dispatchTable = "rocpd_kernel_dispatch"

	// maxLabel bounds the bytes of the name of a thread or a host.
	maxLabel = 256
)

// RecognisesDatabase reports whether a database is rocpd.
func RecognisesDatabase(db *sqlite.DB) bool {
	return len(tableSuffixes(db)) > 0 || db.Has(dispatchTable)
}

// tableSuffixes returns how the names of each set of tables end. rocprofv3 appends an id of the process, and
// a merged database has several such sets. The names without a suffix are views of them.
func tableSuffixes(db *sqlite.DB) (suffixes []string) {
	for _, name := range db.Tables(dispatchTable) {
		suffixes = append(suffixes, strings.TrimPrefix(name, dispatchTable))
	}
	return suffixes
}

// A tableSet reads one set of tables.
type tableSet struct {
	run    *reader
	db     *sqlite.DB
	path   string
	suffix string
	json   *tracefile.JSON

	parts   map[int64]*part // by the id of their row
	strings *sqlite.Cache[string]
	threads map[int64]uint64 // the system's id, by the id of their row
	symbols *sqlite.Cache[databaseSymbol]

	eventRows   *sqlite.Table
	category    sqlite.Column
	correlation sqlite.Column
	eventData   sqlite.Column
}

func (r *reader) readDatabase(db *sqlite.DB, path string) error {
	suffixes := tableSuffixes(db)
	if len(suffixes) == 0 {
		return errors.New("the database has only rocpd's views, and none of its tables; " +
			"give the files that rocprofv3 wrote")
	}
	json := tracefile.NewJSON(bytes.NewReader(nil))
	for _, suffix := range suffixes {
		s := &tableSet{
			run:     r,
			db:      db,
			path:    path,
			suffix:  suffix,
			json:    json,
			parts:   map[int64]*part{},
			threads: map[int64]uint64{},
		}
		s.readProcesses()
		s.readThreads()
		s.readAgents()
		s.readEvents()
		if err := db.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (s *tableSet) table(name string) *sqlite.Table { return s.db.Table(name + s.suffix) }

// parse returns the JSON of a column. The callers pass over its faults, since rocprofv3 takes characters out of it.
func (s *tableSet) parse(column sqlite.Column) *tracefile.JSON {
	s.json.Reset(bytes.NewReader(column.Bytes()))
	return s.json
}

// member returns the text of a member of a column's JSON object, or nothing.
func (s *tableSet) member(column sqlite.Column, wanted string) (text string) {
	object := s.parse(column)
	for name := range object.Members() {
		if string(name) == wanted && object.Kind() == '"' {
			text = object.Text()
		}
	}
	return text
}

// spend counts an entry that is kept in memory.
func (s *tableSet) spend(bytes int) {
	s.run.budget.spend(bytes)
	s.db.Fail(s.run.budget.err())
}

// part returns the part of the process to which a column refers, and makes it if it is new.
func (s *tableSet) part(process sqlite.Column) *part {
	p := s.parts[process.Int()]
	if p != nil {
		return p
	}
	p, err := s.run.newPart(s.path)
	if err != nil {
		s.db.Fail(err)
		p = &part{threads: idSet{}} // It serves the rest of the row.
	}
	p.database = &databaseTables{counters: map[uint64]counterInfo{}}
	s.parts[process.Int()] = p
	return p
}

// databaseTables has what a database says of a process, besides its events.
type databaseTables struct {
	resource []activity.Attribute
	threads  []activity.Thread
	counters map[uint64]counterInfo // those that have samples, by their id
}

func (s *tableSet) readProcesses() {
	hosts := s.db.Texts("rocpd_info_node"+s.suffix, "hostname")
	defer hosts.Close()
	t := s.table(processTable)
	id := t.Need("id")
	pid := t.Need("pid")
	node := t.Find("nid")
	command := t.Find("command")
	environment := t.Find("environment")
	for t.Next() {
		p := s.part(id)
		p.pid = pid.Uint()
		p.database.resource = slices.Concat(
			tracefile.ProgramAttributes(command.Text()),
			tracefile.RankAttributes(func(name string) string { return s.member(environment, name) }),
		)
		if host := clip.Text(hosts.Of(node), maxLabel); host != "" {
			p.database.resource = append(p.database.resource, activity.Attribute{Key: "host.name", Value: host})
		}
	}
}

func (s *tableSet) readThreads() {
	t := s.table("rocpd_info_thread")
	id := t.Need("id")
	process := t.Need("pid")
	tid := t.Need("tid")
	name := t.Find("name")
	for t.Next() {
		s.threads[id.Int()] = tid.Uint()
		thread := activity.Thread{ID: tid.Uint32(), Name: clip.Text(name.Text(), maxLabel)}
		s.spend(len(thread.Name))
		if thread.Name != "" {
			tables := s.part(process).database
			tables.threads = append(tables.threads, thread)
		}
	}
}

func (s *tableSet) readAgents() {
	t := s.table("rocpd_info_agent")
	id := t.Need("id")
	kind := t.Need("type")
	node := t.Find("absolute_index")
	architecture := t.Find("name")
	product := t.Find("product_name")
	// Only this has the GPU's UUID and address. The column uuid has the id of its model.
	details := t.Find("extdata")
	for t.Next() {
		a := readAgent(s.parse(details))
		a.handle = id.Uint()
		a.node = cmp.Or(node.Uint(), a.handle)
		a.gpu = kind.Text() == "GPU"
		a.architecture = architecture.Text()
		a.product = product.Text()
		// The processes of one set are on one machine, and may share its agents.
		for _, p := range s.parts {
			s.db.Fail(s.run.addAgent(p, a))
		}
	}
}
