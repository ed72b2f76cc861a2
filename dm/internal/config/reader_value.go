package config

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// booleans are those of YAML 1.1, which stock DM reads.
var booleans = map[string]bool{
	"true": true, "yes": true, "y": true, "on": true,
	"false": false, "no": false, "n": false, "off": false,
}

func (r *reader) readScalar(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.ScalarNode || !strings.HasPrefix(node.ShortTag(), "!!") || node.ShortTag() == "!!binary" {
		return r.bad(path, "must be a single value").Fix("Put it in quotes if it begins with punctuation.")
	}
	if into.Kind() == reflect.String {
		into.SetString(node.Value)
		return nil
	}
	if wanted := setScalar(into, strings.TrimSpace(node.Value)); wanted != "" {
		return r.bad(path, "has a value of the wrong form").Fix("Write %s.", wanted)
	}
	return nil
}

// setScalar parses text, or describes the form that it should have had.
func setScalar(into reflect.Value, text string) (wanted string) {
	if custom, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := custom.UnmarshalText([]byte(text)); err != nil {
			return err.Error()
		}
		return ""
	}
	switch {
	case into.Kind() == reflect.Bool:
		value, ok := booleans[strings.ToLower(text)]
		if !ok {
			return "true or false"
		}
		into.SetBool(value)
	case into.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return "a number"
		}
		into.SetFloat(value)
	case into.CanInt():
		value, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, into.Type().Bits())
		if err != nil {
			return "a whole number"
		}
		into.SetInt(value)
	default:
		value, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, into.Type().Bits())
		if err != nil {
			return "a whole number from 0 to " + strconv.FormatUint(1<<into.Type().Bits()-1, 10)
		}
		into.SetUint(value)
	}
	return ""
}

// judge applies what keys.go says of a key to the value just read, given its value if omitted.
func (r *reader) judge(id, path string, value reflect.Value, omitted any) error {
	if allowed, ok := choices[id]; ok {
		if err := r.choose(id, path, value, allowed); err != nil {
			return err
		}
		if value.Kind() == reflect.String && value.Len() == 0 {
			value.Set(reflect.ValueOf(omitted))
		}
	}
	if most, ok := ceilings[id]; ok {
		if number := reflect.Indirect(value); number.IsValid() && (number.Int() < 0 || number.Int() > most) {
			return r.bad(path, "is %d", number.Int()).Fix("Give a number from 1 to %d.", most)
		}
	}
	if err := r.usage.count(id, value); err != nil {
		return r.within(path, err)
	}
	if reflect.DeepEqual(value.Interface(), omitted) || value.Kind() == reflect.String && value.Len() == 0 {
		return nil
	}
	if _, ok := refusals[id]; ok {
		return r.within(path, refuse(id))
	}
	if reason, ok := inert[id]; ok {
		r.notice("%s has no effect: %s", strings.TrimPrefix(strings.TrimPrefix(id, "task."), "source."), reason)
	}
	return nil
}

// choose replaces a value, or each in a list, by the allowed one that differs only in letter case.
func (r *reader) choose(id, path string, value reflect.Value, allowed []string) error {
	if value.Kind() == reflect.Slice {
		for i := range value.Len() {
			if err := r.choose(id, path, value.Index(i), allowed); err != nil {
				return err
			}
		}
		return nil
	}
	text := strings.TrimSpace(value.String())
	lower := strings.ToLower(text)
	if _, ok := refusals[id+"="+lower]; ok {
		return r.within(path, refuse(id+"="+lower))
	}
	if i := slices.IndexFunc(allowed, func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
		value.SetString(allowed[i])
		return nil
	}
	if text == "" {
		value.SetString("")
		return nil
	}
	// A line indented too far runs on into this value, and may hold a secret.
	shown, _, _ := strings.Cut(text[:min(len(text), 64)], ":")
	return r.bad(path, "cannot be %q", shown).Fix("Use one of: %s.", strings.Join(allowed, ", "))
}

// refuse returns the error for an entry of refusals.
func refuse(id string) *dmerr.Error {
	return dmerr.Unsupported.New("%s is not supported", refusals[id].feature).Fix("%s", refusals[id].alternative)
}
