package nsys

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// describe tells the sink of the processes that the other tables have shown. The file lists all of the machine's.
func (e *export) describe() {
	for _, p := range e.processes {
		e.sink.Origin(p.id, e.path, false)
		if len(p.devices) > 0 {
			e.run.workers = append(e.run.workers, p)
		}
		if p.pid != 0 {
			e.addResource(p, activity.Attribute{Key: "process.pid", Value: p.pid})
		}
	}
	e.readPrograms()
	e.readThreads()
	e.readMPIRanks()
	e.readMachine()
	e.describeDevices()
	e.warnOfMissingRecords()
}

func (e *export) addResource(p *process, list ...activity.Attribute) {
	e.db.Fail(e.sink.Resource(p.id, list...))
}

func (e *export) readPrograms() {
	t := e.db.Table("PROCESSES")
	globalID := t.Find("globalPid")
	name := t.Find("name")
	for t.Next() {
		if p := e.knownProcess(globalID.Uint()); p != nil {
			e.addResource(p, tracefile.ProgramAttributes(name.Text())...)
		}
	}
}

// readThreads reads the names that the system has for the threads, unless the program has given its own.
func (e *export) readThreads() {
	t := e.db.Table("ThreadNames")
	globalID := t.Find("globalTid")
	name := t.Find("nameId")
	for t.Next() {
		if p := e.knownProcess(globalID.Uint()); p != nil && !e.namedByNVTX[globalID.Uint()] {
			e.nameThread(p, threadOf(globalID.Uint()), e.strings.Of(name))
		}
	}
}

func (e *export) setRank(p *process, rank int64) {
	p.hasRank = true
	e.addResource(p, activity.Attribute{Key: string(semconv.ProcessRank), Value: rank})
}

// takeRankFromThread reads the name that Nsight gives the thread that initialises MPI.
func (e *export) takeRankFromThread(p *process, name string) {
	number, found := strings.CutPrefix(name, "MPI Rank ")
	rank, err := strconv.ParseUint(number, 10, 32)
	if found && err == nil {
		e.setRank(p, int64(rank))
	}
}

func (e *export) readMPIRanks() {
	t := e.db.Table("MPI_RANKS")
	globalID := t.Find("globalTid")
	rank := t.Find("rank")
	for t.Next() {
		if p := e.knownProcess(globalID.Uint()); p != nil && rank.IsNumber() {
			e.setRank(p, rank.Int())
		}
	}
}

// readMachine takes the host's name and a rank from the table that also has the user and the environment.
func (e *export) readMachine() {
	t := e.db.Table("TARGET_INFO_SYSTEM_ENV")
	name := t.Find("name")
	value := t.Find("value")
	var host string
	var rank []activity.Attribute
	severalHosts := false
	for t.Next() {
		switch name.Text() {
		case "Hostname":
			severalHosts = severalHosts || host != "" && host != value.Text()
			host = value.Text()
		case "DeviceEnvironment":
			rank = rankIn(value.Bytes())
		}
	}
	if host != "" && !severalHosts {
		for _, p := range e.processes {
			e.addResource(p, activity.Attribute{Key: "host.name", Value: host})
		}
	}
	// The environment is Nsight's own. Around a launcher of several ranks, its rank is that of the machine.
	if p := e.onlyWorker(); p != nil && !p.hasRank && len(rank) > 0 {
		p.hasRank = true
		e.addResource(p, rank...)
	}
}

// rankIn reads an environment such as "HOME=/root;RANK=3".
func rankIn(environment []byte) []activity.Attribute {
	return tracefile.RankAttributes(func(name string) string {
		prefix := []byte(name + "=")
		for variable := range bytes.SplitSeq(environment, []byte(";")) {
			if value, found := bytes.CutPrefix(variable, prefix); found {
				return string(value)
			}
		}
		return ""
	})
}

// onlyWorker returns the process that has all the work on the devices, or nil.
func (e *export) onlyWorker() (only *process) {
	for _, p := range e.processes {
		if len(p.devices) == 0 {
			continue
		}
		if only != nil {
			return nil
		}
		only = p
	}
	return only
}

// warnOfMissingRecords passes on one of Nsight's diagnostics. The others may have paths and command lines.
func (e *export) warnOfMissingRecords() {
	t := e.db.Table("DIAGNOSTIC_EVENT")
	globalID := t.Find("globalPid")
	text := t.Find("text")
	doubted := false
	for t.Next() {
		p := e.knownProcess(globalID.Uint())
		if p != nil && len(p.devices) > 0 && bytes.HasPrefix(text.Bytes(), []byte("Not all CUDA events might")) {
			doubted = true
		}
	}
	if doubted {
		e.sink.Warn(fmt.Errorf("%s: records may be missing, since Nsight Systems says that "+
			"it might not have collected all CUDA events", e.path))
	}
}
