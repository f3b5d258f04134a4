package bridge

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/collective"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/failure"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/overhead"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Bridge serves the batches of one process. It is not safe for concurrent use.
type Bridge struct {
	input input
	out   *output

	// The stages share these.
	timeline *work.Timeline
	devices  *work.Devices
	names    *work.Names
	stacks   *work.Stacks
	meter    *meter.Meter

	// These are the stages, in the order in which a record passes them.
	scopes    *join.Scopes
	joiner    join.Joiner
	runs      *join.Runs
	cost      *cost.Process
	accounts  *account.Stage
	summaries *summary.Stage
	examiner  *diagnose.Examiner
	failures  *failure.Judge
	spans     *spanMaker
	measurer  *measurer

	collectives    *collective.Stage
	kernelCounters *cost.KernelCounters
	memory         *meter.Memory
	growth         diagnose.GrowthWatch
	memoryGrowth   *meter.Series
	overhead       *overhead.Estimator
	notifier       *notifier // nil if there are no observers
	measuredAt     int64

	profileWindows, profileRefusals *meter.Series
}

// New returns a bridge that writes to sink. A nil sink discards spans and measurements.
func New(sink Sink, config Config) (*Bridge, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	in := liveInput()
	if config.Imported {
		in = importedInput()
	}
	m := meter.New(config.MaxSeries)
	b := &Bridge{
		input:    in,
		out:      &output{sink: sink, observers: config.Observers},
		timeline: &work.Timeline{},
		devices:  work.NewDevices(m),
		names:    work.NewNames(),
		stacks:   work.NewStacks(),
		meter:    m,
		memory:   meter.NewMemory(),

		memoryGrowth:    meter.NewSeries(semconv.MetricMemoryGrowth),
		profileWindows:  meter.NewSeries(semconv.MetricProfileWindows),
		profileRefusals: meter.NewSeries(semconv.MetricProfileRefusals),
	}
	b.cost = cost.NewProcess(in.costConfig(config), config.machine(), m)
	b.kernelCounters = cost.NewKernelCounters(in.kernelCountersConfig(config))
	b.overhead = overhead.New(m, b.timeline)
	b.collectives = b.newCollectives(config)
	b.examiner = diagnose.NewExaminer(b.cost, b.kernelCounters)

	namer := naming.NewNamer(m, config.MaxSeries)
	b.measurer = newMeasurer(b.out, b.timeline, m, namer)
	b.accounts = account.NewStage(account.Config{
		Window:   int64(config.Window),
		Timeline: b.timeline,
		Devices:  b.devices,
		Namer:    namer,
		Examiner: b.examiner,
		OwnerOf:  ownerOf,
		Output:   b.reportDiagnosis,
	})
	b.spans = newSpanMaker(config.Detail, b.measurer, b.examiner, b.accounts)
	b.summaries = summary.NewStage(in.summaryConfig(config), b.timeline, m, namer, b.spans)

	scopesConfig := in.scopes
	scopesConfig.Follower = b.accounts
	if len(config.Observers) > 0 {
		b.notifier = newNotifier(config.Observers)
		scopesConfig.Listener = b.notifier
	}
	b.scopes = join.NewScopes(scopesConfig, b.timeline, namer, b.summaries)
	joinConfig := join.Config{
		Timeline: b.timeline,
		Meter:    m,
		Devices:  b.devices,
		Names:    b.names,
		Stacks:   b.stacks,
		Scopes:   b.scopes,
		Deliver:  b.addWork,
	}
	b.joiner = in.newJoiner(joinConfig)
	b.runs = join.NewRuns(joinConfig, b.addRun)
	b.failures = failure.NewJudge(failure.Config{
		Timeline:     b.timeline,
		Devices:      b.devices,
		Scopes:       b.scopes,
		Joiner:       b.joiner,
		OwnerOf:      ownerOf,
		Xids:         b.cost.Xids,
		MemoryBefore: b.cost.MemoryBefore,
		Report:       b.reportFailure,
	})
	return b, nil
}

// Process takes in a batch, which it does not keep, and emits what has become due.
// The batches of a live source must keep coming, empty ones too.
func (b *Bridge) Process(batch *activity.Batch) {
	b.timeline.Advance(batch)
	b.out.beginBatch(batch)
	for _, d := range batch.Devices {
		b.describeDevice(d)
	}
	b.spans.nameThreads(batch.Threads)
	b.stacks.Add(batch.Stacks)
	b.cost.Describe(batch)
	b.followLevels(batch)
	b.summaries.BeginBatch(batch)
	b.scopes.Process(batch)
	for _, l := range batch.Logs {
		b.addLog(l)
	}
	for i := range batch.TrainingSteps {
		b.addTrainingStep(&batch.TrainingSteps[i])
	}
	b.addCalls(batch.Calls)
	b.collectives.Process(batch)
	b.runs.Join(batch)
	b.joiner.Join(batch)
	b.failures.Process(batch)
	b.addKernelCounters(batch)
	b.followMemory(batch)
	b.countGapsInCapture(batch)

	b.postCost()
	b.summaries.CloseDue(b.examiner.HasCounters())
	b.accounts.SettleDue()
	b.collectives.SettleDue()
	if b.timeline.Now-b.measuredAt >= limits.MeasureEvery {
		b.cost.Collect(false)
		b.measure(b.timeline.Now - trialLength)
	}
	b.joiner.Forget()
}

// Flush emits every open summary and share, and all measurements. Records that still wait for their launch go on
// waiting, open ranges stay open, and the joules of the last second may come later.
func (b *Bridge) Flush() {
	b.cost.NoteDrained()
	b.postCost()
	b.collectives.Flush()
	b.accounts.Flush()
	b.summaries.Flush()
	b.cost.Collect(true)
	b.measure(b.timeline.Now)
}

// Close gives up on the launches that have not come, ends the scopes that are still open, and emits all that is left.
func (b *Bridge) Close() {
	b.runs.Close()
	b.joiner.Close()
	b.failures.Close()
	b.collectives.Close()
	b.scopes.AbandonRanges()
	b.reportGrowth(true)
	b.cost.NoteDrained()
	b.postCost()
	b.accounts.Close()
	b.summaries.Close()
	for _, d := range b.devices.All() {
		b.closeAccounts(d)
	}
	b.measure(b.timeline.Now)
	b.scopes.AbandonPlain()
	b.out.close()
}

// Measure hands the observers and the sink a measurement that the caller has made, such as a count of the spans
// that its exporter lost. It may be called after Close.
func (b *Bridge) Measure(m Measurement) { b.out.measure(m) }

// addWork passes a joined record to the stages after the join. It is the hot path, and must not allocate.
func (b *Bridge) addWork(w *join.Work) {
	w.Device.Metrics.Add(&w.Record, w.Launched, w.Names.Short, &w.Names.Series)
	b.overhead.Add(&w.Item)
	request := b.accounts.AddWork(w)
	b.collectives.AddWork(w, request)
	if w.Scope == nil {
		b.cost.Add(w.Interval(), activity.LevelFull, w.Device, nil, nil)
		b.summaries.Add(&w.Item, w.Device, nil)
	} else {
		scope := &w.Scope.Scope
		b.meter.Add(scope.Labels.Operation.Activities, 1)
		b.cost.Add(w.Interval(), activity.LevelFull, w.Device, scope.Labels, scope.CostSplit())
		b.summaries.Add(&w.Item, w.Device, scope)
	}
	if b.notifier != nil {
		b.notifier.showWork(w, request)
	}
}

// describeDevice gives a device its identity. If that is a new one, the work so far stays under the old.
func (b *Bridge) describeDevice(description activity.Device) {
	d := b.devices.Find(description.Index)
	if d == nil || description.ID == "" {
		return
	}
	if b.input.estimatesOverhead {
		b.overhead.NoteVendor(description.Vendor)
	}
	identity := work.Identify(description)
	addsDetail := b.input.refinesDevices && len(identity) > len(d.Identity)
	if d.Identity.ID() != description.ID || addsDetail {
		b.closeAccounts(d)
		d.SetIdentity(identity)
	}
}

func (b *Bridge) addLog(l activity.Log) {
	l.Time = b.timeline.OrNow(l.Time)
	l.Text = clip.Text(l.Text, summary.MaxLogText)
	scope := b.scopes.Find(l.Scope)
	for _, observer := range b.out.observers {
		observer.Log(l, ownerOf(scope))
	}
	if scope == nil {
		b.summaries.Log(l, nil)
	} else {
		b.summaries.Log(l, &scope.Scope)
	}
}

func (b *Bridge) addCalls(calls []activity.Call) {
	for i := range calls {
		b.accounts.AddCall(&calls[i], b.scopes.FindAwake(calls[i].Scope), b.stacks.Find(calls[i].Stack))
	}
}

func (b *Bridge) addKernelCounters(batch *activity.Batch) {
	b.kernelCounters.Describe(batch.Catalog)
	for i := range batch.Counters {
		s := &batch.Counters[i]
		metric := b.kernelCounters.Add(s, b.devices.Find(s.Device), b.names, b.timeline.Now)
		if metric != nil {
			b.out.sample(Sample{CounterSample: s, Metric: metric, ByStart: b.input.samplesByStart})
		}
	}
}

// countGapsInCapture counts the scopes that were not captured, and the times that capture was disturbed.
func (b *Bridge) countGapsInCapture(batch *activity.Batch) {
	for _, lost := range batch.Lost {
		if lost.Reason != semconv.ReasonOutsideCapture && lost.Reason != semconv.ReasonUnknownKind {
			b.accounts.NoteLoss()
		}
	}
	for _, skipped := range batch.Skipped {
		b.meter.Count(semconv.MetricScopesSkipped, skipped.Reason, int64(skipped.N))
	}
	for _, interruption := range batch.Interruptions {
		b.meter.Count(semconv.MetricCaptureInterruptions, interruption.Reason, int64(interruption.N))
	}
}

func (b *Bridge) postCost() {
	b.cost.Post(b.timeline.Now, b.out.clock.Offset(b.timeline.Now))
	b.timeline.AssessedUntil = b.cost.AssessedUntil()
}

func (b *Bridge) closeAccounts(d *work.Device) {
	b.cost.CloseDevice(d, b.timeline.Now, b.out.clock.Offset(b.timeline.Now))
}

// measure emits what the metrics have gained. It first settles the names of operations that were first used no
// later than trialsUntil.
func (b *Bridge) measure(trialsUntil int64) {
	b.measuredAt = b.timeline.Now
	for _, d := range b.devices.All() {
		d.Metrics.UpdateTimes()
	}
	b.collectives.Measure()
	b.measurer.endTrials(trialsUntil)
	b.measurer.measureCounters()
	b.kernelCounters.Collect(b.timeline.Now, func(p meter.Point) {
		b.out.measure(b.out.measurementOf(p, b.timeline.Now))
	})
}
