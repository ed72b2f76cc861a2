package config

import (
	"errors"
	"time"

	"github.com/docker/go-units"
)

// Duration is a length of time that is written as text, such as "5m0s".
type Duration time.Duration

const (
	second = Duration(time.Second)
	minute = Duration(time.Minute)
)

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return errors.New("a duration with a unit, such as 30s or 5m")
	}
	*d = Duration(parsed)
	return nil
}

// ByteSize is a number of bytes, which may be written with a unit, such as "10GiB".
type ByteSize int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *ByteSize) UnmarshalText(text []byte) error {
	parsed, err := units.RAMInBytes(string(text))
	if err != nil {
		return errors.New("a size, such as 1048576 or 10GiB")
	}
	*b = ByteSize(parsed)
	return nil
}
