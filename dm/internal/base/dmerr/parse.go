package dmerr

import (
	"errors"
	"regexp"
	"strconv"
)

var rendered = regexp.MustCompile(`(?s)^\[code=(\d{1,9}):class=([^:]*):scope=([^:]*):level=([^\]]*)\](?:, Message: (.*?))?(?:, RawCause: (.*?))?(?:, Workaround: (.*))?$`)

// Parse is the inverse of Error, for an error that has come as text. Other text is unclassified.
func Parse(text string) *Error {
	parts := rendered.FindStringSubmatch(text)
	if parts == nil {
		return Unclassified.New("%s", text)
	}
	code, _ := strconv.ParseInt(parts[1], 10, 32) // Nine digits fit.
	e := &Error{Kind: Kind{int32(code), parts[2], parts[3], parts[4]}, Message: parts[5], Remedy: parts[7]}
	if parts[6] != "" {
		e.Cause = errors.New(parts[6])
	}
	return e
}

// Plain returns what went wrong, without the code or the remedy.
func (e *Error) Plain() string {
	switch {
	case e.Cause == nil:
		return e.Message
	case e.Message == "":
		return Parse(e.Cause.Error()).Plain()
	}
	return e.Message + ": " + Parse(e.Cause.Error()).Plain()
}
