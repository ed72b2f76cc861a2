package web

import (
	"context"
	"net/http"
	"regexp"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// ErrLeaderLost is what a request that the end of a term has cut short is told.
var ErrLeaderLost = dmerr.NoLeader.New("the leading master was lost during the request, which may or may not have taken effect").
	Fix("Look at the status, and repeat the request if it has not.")

// Failure returns the status and the error with which to refuse an action that has failed.
func Failure(ctx context.Context, err error) (int, error) {
	if ctx.Err() != nil {
		return http.StatusServiceUnavailable, ErrLeaderLost
	}
	return http.StatusBadRequest, err
}

// Missing reports whether an error says that there is no such source, task or lock.
func Missing(err error) bool {
	return dmerr.SourceMissing.Has(err) || dmerr.TaskMissing.Has(err) || dmerr.LockNotFound.Has(err)
}

var placeInFile = regexp.MustCompile(`^the (task|source) file(, line \d+)?`)

// WithoutLine takes out of an error its place in a file that was made from the request, which the caller has never seen.
func WithoutLine(err error) error {
	if !dmerr.BadConfig.Has(err) {
		return err
	}
	e := *dmerr.From(err)
	e.Message = placeInFile.ReplaceAllString(e.Message, "the $1")
	return &e
}
