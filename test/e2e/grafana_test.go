//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A dashboard is what it takes to ask Prometheus as Grafana would.
type dashboard struct {
	Title      string
	Panels     []panel
	Links      []struct{ Placement string }
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
}

type panel struct {
	Title   string
	Type    string
	Targets []target
}

type target struct {
	Expr, LegendFormat string
	Instant, Exemplar  bool
	Datasource         struct{ UID string }
}

func dashboards(t testingT) (all []dashboard) {
	paths, err := filepath.Glob(examples + "otel-collector/grafana/dashboards/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths, "there are no dashboards")
	for _, path := range paths {
		var d dashboard
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(content, &d))
		// The heading of a row has no query.
		d.Panels = slices.DeleteFunc(d.Panels, func(p panel) bool { return p.Type == "row" })
		all = append(all, d)
	}
	return all
}

// Variables hold a dashboard's values by name.
type variables map[string]string

func (v variables) expand(t testingT, text string) string {
	return os.Expand(text, func(name string) string {
		value, ok := v[name]
		require.True(t, ok, "%s has the unknown variable %s", text, name)
		return value
	})
}

// builtIn are Grafana's own, for the default time range and an export every 10 s.
func builtIn() variables { return variables{"__rate_interval": "40s", "__range": "900s"} }

var labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

// choices returns the dashboard's variables as it opens, and then once for each
// other value of a variable that takes only one.
func (d dashboard) choices(t *testing.T, p prometheus) []variables {
	first := builtIn()
	others := map[string][]string{}
	for _, v := range d.Templating.List {
		first[v.Name] = v.Query
		if v.Type != "query" {
			continue
		}
		var values []string
		parts := labelValues.FindStringSubmatch(first.expand(t, v.Query))
		p.get(t, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}}, &values)
		if len(values) == 0 && v.AllValue != "" {
			t.Errorf("%s: the filter %s has no values", d.Title, v.Name)
		}
		first[v.Name] = v.AllValue
		if v.AllValue == "" && len(values) > 0 {
			first[v.Name] = values[0]
			others[v.Name] = values[1:]
		}
	}
	all := []variables{first}
	for name, values := range others {
		for _, value := range values {
			other := maps.Clone(first)
			other[name] = value
			all = append(all, other)
		}
	}
	return all
}

var legendLabel = regexp.MustCompile(`\{\{\w+\}\}`)

// shown returns what a panel shows at one time, by legend. Its variables are as
// the dashboard opens, unless they are given.
func (p prometheus) shown(t testingT, title string, at time.Time, given variables) map[string]float64 {
	t.Helper()
	for _, d := range dashboards(t) {
		v := builtIn()
		for _, variable := range d.Templating.List {
			v[variable.Name] = variable.AllValue
			if variable.Type == "textbox" {
				v[variable.Name] = variable.Query
			}
		}
		maps.Copy(v, given)
		for _, panel := range d.Panels {
			if panel.Title == title {
				return p.draw(t, panel, at, v)
			}
		}
	}
	require.Failf(t, "no such panel", "no panel is called %q", title)
	return nil
}

// draw evaluates a panel's queries at one time.
func (p prometheus) draw(t testingT, panel panel, at time.Time, v variables) map[string]float64 {
	values := map[string]float64{}
	for _, target := range panel.Targets {
		for _, s := range p.over(t, v.expand(t, target.Expr), at, at) {
			labelValue := func(label string) string { return s.labels[strings.Trim(label, "{}")] }
			legend := strings.TrimSpace(legendLabel.ReplaceAllStringFunc(v.expand(t, target.LegendFormat), labelValue))
			assert.NotContains(t, values, legend, "%s has two series of one name", panel.Title)
			values[legend] = s.values[0]
		}
	}
	return values
}

// expect checks that a panel shows these values and no others, each within a relative tolerance.
func (p prometheus) expect(t *testing.T, title string, at time.Time, given variables,
	tolerance float64, want map[string]float64) {
	t.Helper()
	got := p.shown(t, title, at, given)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)), title)
	for legend, value := range want {
		assert.InDelta(t, value, got[legend], tolerance*math.Abs(value), "%s: %s", title, legend)
	}
}

// A variable that finds no value is empty, as $sampled is until counters have been sampled.
func TestEveryQueryRunsOnAnEmptyStore(t *testing.T) {
	p := startPrometheus(t)
	for _, d := range dashboards(t) {
		for _, panel := range d.Panels {
			shown := p.shown(t, panel.Title, time.Now(), nil)
			assert.Empty(t, shown, "%s shows %v", panel.Title, shown)
		}
	}
}

func TestTheLinksBetweenDashboardsAreAboveThePanels(t *testing.T) {
	for _, d := range dashboards(t) {
		require.Len(t, d.Links, 1, d.Title)
		assert.Empty(t, d.Links[0].Placement, d.Title)
	}
}
