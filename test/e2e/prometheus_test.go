//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A prometheus is a server's URL.
type prometheus string

// startPrometheus runs it with the flags that docker-compose.yml gives it.
func startPrometheus(t *testing.T) prometheus { return startPrometheusIn(t, examples+"otel-collector") }

// startPrometheusIn takes the configuration from a folder, and adds some flags.
func startPrometheusIn(t *testing.T, folder string, flags ...string) prometheus {
	listeners := freeAddresses(t, "WEB")
	args := append(flags, "--web.listen-address="+listeners["WEB"])
	paths := strings.NewReplacer("=/etc/otelgpu/", "="+folder+"/", "=/prometheus", "="+t.TempDir())
	for _, arg := range composeServices(t)["prometheus"].Command {
		args = append(args, paths.Replace(arg))
	}
	start(t, "prometheus", listeners, nil, args...)
	p := prometheus("http://" + listeners["WEB"])
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get(string(p) + "/-/ready")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, http.StatusOK, response.StatusCode, "Prometheus is not ready")
	}, pollLimit, pollEvery)
	return p
}

// A pastPrometheus evaluates the example's rules as of a time in the past, once it is told to. What they find then
// does not depend on how long the test has taken to send its data.
type pastPrometheus struct {
	prometheus
	folder string
	offset time.Duration
}

func startPastPrometheus(t *testing.T) *pastPrometheus {
	p := &pastPrometheus{folder: t.TempDir()}
	p.write(t, "prometheus.yaml", read(t, examples+"otel-collector/prometheus.yaml"))
	p.prometheus = startPrometheusIn(t, p.folder, "--web.enable-lifecycle")
	return p
}

func (p *pastPrometheus) write(t *testing.T, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(p.folder, name), []byte(content), 0o600))
}

// evaluateFrom loads the rules, with a clock that runs on from a time.
func (p *pastPrometheus) evaluateFrom(t *testing.T, at time.Time) {
	p.offset = time.Since(at).Truncate(time.Second)
	timing := fmt.Sprintf("    interval: 2s\n    query_offset: %.0fs\n", p.offset.Seconds())
	const rulesOfGroup = "    rules:\n"
	rules := read(t, examples+"otel-collector/alerts.yaml")
	p.write(t, "alerts.yaml", strings.ReplaceAll(rules, rulesOfGroup, timing+rulesOfGroup))
	response, err := http.Post(string(p.prometheus)+"/-/reload", "", nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

// now returns the time of the rules' clock.
func (p *pastPrometheus) now() time.Time { return time.Now().Add(-p.offset) }

// get decodes the data of an answer of the HTTP API. An error or a warning fails the test.
func (p prometheus) get(t testingT, path string, parameters url.Values, data any) {
	t.Helper()
	response, err := http.Get(string(p) + "/api/v1/" + path + "?" + parameters.Encode())
	require.NoError(t, err)
	defer response.Body.Close()
	answer := struct {
		Data     any
		Error    string
		Warnings []string
	}{Data: data}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(t, answer.Error, "%s %v", path, parameters)
	require.Nil(t, answer.Warnings, "%s %v", path, parameters)
}

type labels map[string]string

// A series has its values in the order of time, less those that are not finite.
type series struct {
	labels labels
	values []float64
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// over evaluates an expression every 5 s, back from to.
func (p prometheus) over(t testingT, expr string, from, to time.Time) (all []series) {
	t.Helper()
	const step = 5 * time.Second
	var data struct {
		Result []struct {
			Metric labels
			Values [][2]any
		}
	}
	from = to.Add(-to.Sub(from).Truncate(step))
	p.get(t, "query_range", url.Values{
		"query": {expr},
		"start": {stamp(from)},
		"end":   {stamp(to)},
		"step":  {step.String()},
	}, &data)
	for _, result := range data.Result {
		s := series{labels: result.Metric}
		for _, pair := range result.Values {
			value, err := strconv.ParseFloat(fmt.Sprint(pair[1]), 64)
			require.NoError(t, err)
			if !math.IsNaN(value) && !math.IsInf(value, 0) {
				s.values = append(s.values, value)
			}
		}
		if s.values != nil {
			all = append(all, s)
		}
	}
	return all
}

// total sums an expression's series at one time.
func (p prometheus) total(t testingT, expr string, at time.Time) (sum float64) {
	t.Helper()
	for _, s := range p.over(t, expr, at, at) {
		sum += s.values[0]
	}
	return sum
}

type rule struct {
	Name, Query, Health string
	Type                string // alerting or recording
	Alerts              []alert
	LastEvaluation      time.Time
}

type alert struct {
	State               string
	Labels, Annotations labels
}

// rules returns the rules, once Prometheus has evaluated them all anew.
func (p prometheus) rules(t *testing.T) (all []rule) {
	since := time.Now()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var data struct{ Groups []struct{ Rules []rule } }
		p.get(t, "rules", nil, &data)
		all = nil
		for _, group := range data.Groups {
			all = append(all, group.Rules...)
		}
		assert.NotEmpty(t, all)
		for _, r := range all {
			assert.Equal(t, "ok", r.Health, r.Name)
			assert.False(t, r.LastEvaluation.Before(since), "%s has not been evaluated", r.Name)
		}
	}, pollLimit, pollEvery)
	return all
}
