package dmerr

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseUndoesError(t *testing.T) {
	for want, e := range map[string]*Error{
		"no table":            BadRequest.New("no table"),
		"two\nlines":          BadConfig.New("two\nlines").Fix("Mend it."),
		"cannot write: 1062":  Target.Wrap(errors.New("1062"), "cannot write").Fix("Wait,\nthen retry."),
		"outer: inner: cause": Target.Wrap(Upstream.Wrap(errors.New("cause"), "inner"), "outer").Fix("Retry."),
	} {
		parsed := Parse(e.Error())
		require.Equal(t, e.Error(), parsed.Error())
		require.Equal(t, e.Kind, parsed.Kind)
		require.Equal(t, e.Remedy, parsed.Remedy)
		require.Equal(t, want, parsed.Plain())
	}
	require.Equal(t, Unclassified.New("[code=x] 100%%"), Parse("[code=x] 100%"))
}
