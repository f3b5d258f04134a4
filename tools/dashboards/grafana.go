package main

import (
	"encoding/json"
	"regexp"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// source is the data source of every panel. Its uid is that of
// examples/otel-collector/grafana/datasources.yaml.
var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("prometheus")}

// A board is a dashboard.
type board struct {
	name      string // of its file and uid
	title     string
	variables []variable
	panels    []panel
}

type variable = cog.Builder[dashboard.VariableModel]

// A style says how a panel draws its series.
type style int

const (
	lines   style = iota
	stacked       // parts of a whole
	dotted        // lines with exemplars
	bars          // a ranking at the end of the time range
	number        // one value at its end
	heading       // no chart: it begins a row, which holds the panels after it
)

// A panel is one chart of a dashboard.
type panel struct {
	style   style
	title   string
	unit    string // Grafana's name for it
	help    string
	queries []query
}

// A query is a PromQL expression, with the template that names its series.
type query struct{ legend, expr string }

func (b board) file() string { return b.name + ".json" }

// render returns the dashboard's JSON.
func (b board) render() ([]byte, error) {
	tags := []string{"otelgpu"}
	link := dashboard.NewDashboardLinkBuilder("otelgpu").
		Type(dashboard.DashboardLinkTypeDashboards).Tags(tags).KeepTime(true)
	//nolint:staticcheck // Grafana 12 provisions files in this schema
	builder := dashboard.NewDashboardBuilder(b.title)
	builder.Uid("otelgpu-"+b.name).Tags(tags).Time("now-15m", "now").Refresh("30s").Variables(b.variables).
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(link)
	for i, p := range b.panels {
		id := uint32(i + 1)
		if p.style == heading {
			builder.WithRow(dashboard.NewRowBuilder(p.title).Id(id))
		} else {
			builder.WithPanel(p.builder(id))
		}
	}
	built, err := builder.Build()
	if err != nil {
		return nil, err
	}
	content, err := json.MarshalIndent(built, "", "  ")
	return append(linkPlacement.ReplaceAll(content, nil), '\n'), err
}

// The SDK puts every link in the controls menu, where some versions of Grafana 12 do not
// show a link to dashboards at all. With no placement it is above the panels.
var linkPlacement = regexp.MustCompile(`\n *"placement": "inControlsMenu",`)

func (p panel) builder(id uint32) cog.Builder[dashboard.Panel] {
	var targets []cog.Builder[variants.Dataquery]
	for i, q := range p.queries {
		target := prometheus.NewDataqueryBuilder().RefId(string(rune('A' + i))).Datasource(source).
			Expr(q.expr).LegendFormat(q.legend).Exemplar(p.style == dotted).Range()
		if p.style == bars || p.style == number {
			target.Instant()
		}
		targets = append(targets, target)
	}
	last := common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})
	plain := dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("blue")
	switch p.style {
	case number:
		return stat.NewPanelBuilder().Id(id).Title(p.title).Description(p.help).Unit(p.unit).
			Datasource(source).Targets(targets).Span(6).Height(4).ReduceOptions(last).ColorScheme(plain)
	case bars:
		return bargauge.NewPanelBuilder().Id(id).Title(p.title).Description(p.help).Unit(p.unit).
			Datasource(source).Targets(targets).Span(12).Height(9).ReduceOptions(last).ColorScheme(plain).Min(0).
			Orientation(common.VizOrientationHorizontal).NamePlacement(common.BarGaugeNamePlacementLeft)
	}
	graph := timeseries.NewPanelBuilder().Id(id).Title(p.title).Description(p.help).Unit(p.unit).
		Datasource(source).Targets(targets).Span(12).Height(9).Min(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true)).
		Tooltip(common.NewVizTooltipOptionsBuilder().
			Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	if p.style == stacked {
		graph.FillOpacity(40).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
	}
	return graph
}

// choice is a variable that takes one of a label's values.
func choice(name, title, selector, label string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(title).Datasource(source).
		Query(dashboard.StringOrMap{String: new("label_values(" + selector + ", " + label + ")")}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// filter is a variable that takes any of a label's values, and all of them at first.
func filter(name, title, selector, label string) variable {
	return choice(name, title, selector, label).Multi(true).IncludeAll(true).AllValue(".*").
		Current(option("All", "$__all"))
}

// text is a variable that the user types.
func text(name, title, value string) variable {
	return dashboard.NewTextBoxVariableBuilder(name).Label(title).
		DefaultValue(dashboard.StringOrMap{String: &value}).Current(option(value, value))
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: &text},
		Value: dashboard.StringOrArrayOfString{String: &value},
	}
}
