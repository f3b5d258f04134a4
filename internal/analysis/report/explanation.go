package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

const (
	// shownProcesses is the number of processes that an explanation lists.
	shownProcesses = 16

	// detailedOperations is the number of operations whose account and slow requests an explanation shows.
	detailedOperations = 3

	// leastShownShare is the share of an operation's account from which a part of it is listed by name.
	leastShownShare = 0.005
)

// The lines of an explanation's tables. The name comes last, so that a long one spoils no column.
const (
	processFormat    = "%10s %10s %10s %7s  %s\n"
	percentileFormat = "%9v %10s %7s %10s %10s %10s %10s  %s\n"
	accountFormat    = "%10s %7s  %s\n"
)

// Focus makes [Report.Explain] explain one trace. It must come before the report's first observer.
func (r *Report) Focus(id explain.TraceID) {
	r.run.Focus(id)
	r.ranks.Focus(id.Accepts)
}

// IsEmpty reports whether the report has neither work nor a finding.
func (r *Report) IsEmpty() bool {
	return r.total.count == 0 && r.light.total.count == 0 && len(r.run.Findings()) == 0
}

// Explain says where the time went, and why. It fails only if [Report.Focus] has named no trace, or several.
func (r *Report) Explain() (*explain.Explanation, error) {
	e, err := r.run.Explain()
	if err != nil {
		return nil, err
	}
	e.Incomplete = r.mayLackRecords() || len(r.dropped) > 0 || r.captureOffSeconds > 0
	if e.TraceID != "" {
		e.AddRanks(r.ranks.CompareTrace(e.Trace))
		return e, nil
	}
	e.AddRanks(r.ranks.Compare())
	held := r.light.operations.deviceTimes(activity.LevelLight)
	e.DeviceTimes = append(held, r.operations.deviceTimes(activity.LevelFull)...)
	return e, nil
}

// PrintExplanation writes the result of [Report.Explain] as text, with one call of w.
func (r *Report) PrintExplanation(w io.Writer, e *explain.Explanation) error {
	var out bytes.Buffer
	if e.TraceID != "" {
		fmt.Fprintf(&out, "Trace %s\n\n", e.TraceID)
	}
	printFindings(&out, e.Findings, e.TraceID)
	if len(e.Findings) == 0 {
		fmt.Fprint(&out, "No finding: no single cause took a notable share of the time.\n\n")
	}
	printComparison(&out, &e.Comparison)
	printProcesses(&out, e.Processes)
	printPercentiles(&out, e.Operations)
	for _, o := range e.Operations[:min(len(e.Operations), detailedOperations)] {
		printOperation(&out, o)
	}
	printWarmUp(&out, e.WarmUp)
	printDeviceTimes(&out, e, activity.LevelLight, r.light.total.nanoseconds)
	printDeviceTimes(&out, e, activity.LevelFull, r.total.nanoseconds)
	printLayersAndLines(&out, e, r.total.nanoseconds)
	for _, request := range e.Requests[:min(len(e.Requests), shownProcesses)] {
		printRequest(&out, request)
	}
	printRemainder(&out, len(e.Requests)-shownProcesses, "requests")

	if r.light.used {
		fmt.Fprintln(&out, "In light mode, GPU time is held time, which includes short gaps between kernels.")
	}
	r.printCoverage(&out)
	if e.TraceID == "" {
		r.overhead.print(&out)
	}
	r.printDropped(&out)
	r.printInterruptions(&out)
	_, err := out.WriteTo(w)
	return err
}

func printProcesses(out io.Writer, processes []explain.Process) {
	if len(processes) == 0 {
		return
	}
	fmt.Fprintf(out, processFormat, "WALL TIME", "GPU TIME", "IDLE", "IN USE",
		"PROCESS, FROM ITS FIRST GPU WORK TO ITS LAST")
	for _, p := range processes[:min(len(processes), shownProcesses)] {
		name := describeProcess(p.Identity)
		if p.GPUs > 1 {
			name += fmt.Sprintf(", summed over %d GPUs", p.GPUs)
		}
		fmt.Fprintf(out, processFormat, duration(p.Wall), duration(p.GPU), duration(p.Idle), share(p.GPU, p.Wall), name)
	}
	printRemainder(out, len(processes)-shownProcesses, "processes")
	fmt.Fprintln(out)
}

func describeProcess(id explain.Identity) string {
	var words []string
	if id.Service != "" {
		words = append(words, clip.Terminal(id.Service))
	}
	if id.Rank != nil {
		words = append(words, fmt.Sprintf("rank %d", *id.Rank))
	}
	if id.PID != 0 {
		words = append(words, fmt.Sprintf("pid %d", id.PID))
	}
	return cmp.Or(strings.Join(words, ", "), "an unnamed process")
}

// printRemainder says how many lines were left out, if any were.
func printRemainder(out io.Writer, count int, things string) {
	if count > 0 {
		fmt.Fprintf(out, "Further %s, which --json lists: %d.\n", things, count)
	}
}

func printPercentiles(out io.Writer, operations []explain.Operation) {
	if len(operations) == 0 {
		return
	}
	fmt.Fprintf(out, percentileFormat, "REQUESTS", "WALL TIME", "ON GPU",
		"MEDIAN", "P90", "P99", "SLOWEST", "OPERATION")
	for _, o := range operations[:min(len(operations), shownOperations)] {
		name := clip.Terminal(o.Name)
		if o.Batch {
			name += " (batches of requests)"
		}
		onGPU := share(o.GPU, o.Wall)
		if p := o.Percentiles; p != nil {
			fmt.Fprintf(out, percentileFormat, o.Requests, duration(o.Wall), onGPU,
				duration(p.P50), duration(p.P90), duration(p.P99), duration(p.Max), name)
		} else {
			fmt.Fprintf(out, percentileFormat, "", duration(o.Wall), onGPU, "", "", "", "", name)
		}
	}
	printRemainder(out, len(operations)-shownOperations, "operations")
	fmt.Fprintln(out)
}

func printOperation(out io.Writer, o explain.Operation) {
	name := clip.Terminal(o.Name)
	printAccount(out, "WHERE THE TIME WENT: "+name, o.Account, leastShownShare)
	if c := o.Slow; c != nil {
		subject := "The slowest request took"
		if c.These.Requests > 1 {
			subject = fmt.Sprintf("The %d slowest requests took on average", c.These.Requests)
		}
		printContrast(out, subject, c)
	}
	fmt.Fprintln(out)
}

// printAccount lists the parts of an account, longest first. It sums those below a share of the whole as one line.
func printAccount(out io.Writer, title string, account explain.Account, leastShare float64) {
	var parts []bridge.Part
	var small int64
	total := (*bridge.Account)(&account).Total()
	for part, time := range account {
		if float64(time) > leastShare*float64(total) {
			parts = append(parts, bridge.Part(part))
		} else {
			small += time
		}
	}
	slices.SortStableFunc(parts, func(a, b bridge.Part) int { return cmp.Compare(account[b], account[a]) })

	fmt.Fprintf(out, accountFormat, "TIME", "SHARE", title)
	for _, part := range parts {
		fmt.Fprintf(out, accountFormat, duration(account[part]), share(account[part], total), part.Label())
	}
	if small > 0 {
		fmt.Fprintf(out, accountFormat, duration(small), share(small, total), othersLabel)
	}
}

// printContrast says what sets some slow requests apart from the usual ones.
func printContrast(out io.Writer, subject string, c *explain.Contrast) {
	fmt.Fprintf(out, "%s %s, and a usual one %s. The difference is in:\n",
		subject, duration(c.These.Wall), duration(c.Usual.Wall))
	for _, d := range c.Differences {
		part := fmt.Sprintf("%s, usually %s", d.Part.Label(), duration(c.Usual.Account[d.Part]))
		fmt.Fprintf(out, accountFormat, "+"+duration(d.Extra), "", part)
	}
	if 10*c.These.Launches > 11*c.Usual.Launches {
		fmt.Fprintf(out, "That is with %d launches, where a usual request has %d.\n",
			c.These.Launches, c.Usual.Launches)
	}
	for _, l := range c.Labels {
		fmt.Fprintf(out, "%d of these %d have %s, against %d of the %d usual ones.\n",
			l.These, c.These.Requests, clip.Terminal(l.Label), l.Usual, c.Usual.Requests)
	}
	if len(c.TraceIDs) > 0 {
		fmt.Fprintf(out, "To see the slowest, add --trace %s\n", c.TraceIDs[0])
	}
}

func printWarmUp(out io.Writer, w *explain.WarmUp) {
	if w == nil {
		return
	}
	fmt.Fprintln(out, "WARM-UP, WHICH THE FINDINGS AND OPERATIONS ABOVE LEAVE OUT")
	text := fmt.Sprintf("It took %s, with %s of GPU time. It is the start of: %s.",
		duration(w.Wall), duration(w.GPU), strings.Join(w.Operations, ", "))
	printWrapped(out, "", "", text)
	if len(w.Findings) > 0 {
		printWrapped(out, "", "", w.Findings[0].Kind+": "+w.Findings[0].Message)
	}
	fmt.Fprintln(out)
}

func printRequest(out io.Writer, r explain.Request) {
	fmt.Fprintf(out, "%s, in %s, took %s. Its own work had the GPU for %s.\n",
		clip.Terminal(r.Operation), describeProcess(r.Process), duration(r.Wall), duration(r.GPU))
	printAccount(out, "WHERE THE TIME WENT", r.Account, 0)
	if len(r.Behind) > 0 {
		fmt.Fprintln(out, "It waited behind:")
	}
	for _, b := range r.Behind {
		name := clip.Terminal(b.Operation)
		if b.TraceID != "" {
			name += ", trace " + b.TraceID
		}
		fmt.Fprintf(out, accountFormat, duration(b.Wait), share(b.Wait, r.Wall), name)
	}
	if r.Slow != nil {
		printContrast(out, "This request took", r.Slow)
	}
	fmt.Fprintln(out)
}

func duration(nanoseconds int64) string { return units.Duration(float64(nanoseconds)) }

func share(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}
