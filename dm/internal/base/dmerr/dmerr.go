// Package dmerr holds the error type that operators read: a code, a cause and a remedy.
package dmerr

import (
	"errors"
	"fmt"
	"strings"
)

// Kind classifies an error in the terms that stock DM's clients parse.
type Kind struct {
	Code  int32
	Class string
	Scope string
	Level string
}

// Error is a failure together with the step that mends it.
type Error struct {
	Kind
	Message string
	Cause   error
	Remedy  string
}

// New returns an error of this kind.
func (k Kind) New(format string, args ...any) *Error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// Wrap returns an error of this kind that keeps its cause.
func (k Kind) Wrap(cause error, format string, args ...any) *Error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...), Cause: cause}
}

// Has reports whether the first Error in err's chain is of this kind.
func (k Kind) Has(err error) bool {
	var e *Error
	return errors.As(err, &e) && e.Kind == k
}

// Fix sets the remedy.
func (e *Error) Fix(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Unwrap() error { return e.Cause }

// Error renders the layout that scripts written for stock DM match on.
func (e *Error) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "[code=%d:class=%s:scope=%s:level=%s]", e.Code, e.Class, e.Scope, e.Level)
	if e.Message != "" {
		text.WriteString(", Message: " + e.Message)
	}
	if e.Cause != nil {
		text.WriteString(", RawCause: " + e.Cause.Error())
	}
	if e.Remedy != "" {
		text.WriteString(", Workaround: " + e.Remedy)
	}
	return text.String()
}

// From returns the first Error in err's chain, or err as an unclassified one.
func From(err error) *Error {
	var e *Error
	if errors.As(err, &e) {
		return e
	}
	return Unclassified.New("%v", err)
}
