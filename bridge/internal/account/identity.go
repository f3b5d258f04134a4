package account

import (
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
)

// RequestID returns the [diagnose.Diagnosis.Request] of a scope's request, or zero for nil.
func RequestID(s *join.Scope) uint64 {
	r := requestOf(s)
	if r == nil {
		return 0
	}
	return r.id
}

// Identify returns a diagnosis that says only whose it is, as those of a scope's request do. The scope may be nil.
func Identify(s *join.Scope) diagnose.Diagnosis { return identify(requestOf(s)) }

// IdentifyMembers does the same for each member of a scope's request batch. It returns none for any other scope.
func (st *Stage) IdentifyMembers(s *join.Scope) (members []diagnose.Diagnosis) {
	b := requestOf(s)
	if b == nil || b.batch == nil {
		return nil
	}
	for _, span := range b.batch.Members() {
		d := identify(st.memberOf(span))
		if d.Request == 0 {
			d.Name = b.name()
			d.Owner.Operation = b.labels.Name
		}
		d.Owner.Span = span
		d.Trace = span.TraceID
		d.Member = true
		members = append(members, d)
	}
	return members
}

func identify(r *request) diagnose.Diagnosis {
	if r == nil {
		return diagnose.Diagnosis{}
	}
	return diagnose.Diagnosis{Request: r.id, Owner: r.owner, Trace: r.trace, Name: r.name()}
}
