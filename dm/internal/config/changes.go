package config

import (
	"reflect"
	"slices"
)

// TargetKey is how ChangedKeys names a change of the target's address, account or session.
const TargetKey = "target-database"

// ChangedKeys names, in order, the stored keys in which another version of the subtask differs.
// It leaves out those that are only copies of the source's.
func (s *Subtask) ChangedKeys(other *Subtask) []string {
	var changed []string
	a, b := reflect.ValueOf(s).Elem(), reflect.ValueOf(other).Elem()
	for key, field := range keysOf(a.Type(), "toml") {
		if slices.Contains([]string{"from", "flavor", "server-id", "enable-gtid"}, key) || storedAlike(a.FieldByIndex(field.Index), b.FieldByIndex(field.Index)) {
			continue
		}
		if key == "to" {
			key = TargetKey
		}
		changed = append(changed, key)
	}
	slices.Sort(changed)
	return changed
}

// storedAlike is reflect.DeepEqual, except that an empty list or map is the same as none: storing
// a subtask does not keep them apart.
func storedAlike(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || storedAlike(a.Elem(), b.Elem()))
	case reflect.Struct:
		for i := range a.NumField() {
			if !storedAlike(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Slice:
		alike := a.Len() == b.Len()
		for i := 0; alike && i < a.Len(); i++ {
			alike = storedAlike(a.Index(i), b.Index(i))
		}
		return alike
	case reflect.Map:
		return a.Len()+b.Len() == 0 || reflect.DeepEqual(a.Interface(), b.Interface())
	default:
		return a.Equal(b)
	}
}
