package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shardmerge/dm/dm/pb"
)

// firstAddedField is the number from which a message's fields are ours rather than stock's.
const firstAddedField = 100

// reply is any of the master's responses.
type reply interface {
	proto.Message
	GetResult() bool
}

// succeeded reports whether the master and every source agreed. The master says yes to some
// requests that it merely passed on.
func succeeded(r reply) bool {
	ok := r.GetResult()
	switch r := r.(type) {
	case *pb.QueryStatusListResponse:
		for _, source := range r.Sources {
			ok = ok && source.Result
		}
	case interface {
		GetSources() []*pb.CommonWorkerResponse
	}:
		for _, source := range r.GetSources() {
			ok = ok && source.Result
		}
	}
	return ok
}

func (a *app) printReply(r reply) error {
	return a.print(messageJSON(r.ProtoReflect(), false), succeeded(r))
}

// print writes a command's outcome as JSON, and fails the command unless it is a success.
func (a *app) print(value any, success bool) error {
	if a.screen.format == formatTable {
		a.note("Warning: --output table has no effect on this command.")
	}
	text, err := marshal(value)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, text, "", "    "); err != nil {
		return err
	}
	if _, err := a.stdout.Write(indented.Bytes()); err != nil {
		return err
	}
	if !success {
		return errRefused
	}
	return nil
}

// marshal leaves <, > and & as they are: they occur in SQL and in commands to paste.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// object is a JSON object that keeps its members in order.
type object []member

type member struct {
	name  string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, m := range o {
		value, err := marshal(m.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "%q:%s", m.name, value)
	}
	return append(text, '}'), nil
}

// messageJSON shows stock's fields even when they are empty, as stock does, and ours only when
// they are set. protojson cannot tell the two apart, and varies its spacing on purpose.
func messageJSON(message protoreflect.Message, added bool) object {
	var o object
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		added := added || field.Number() >= firstAddedField
		if !message.Has(field) && (added || field.ContainingOneof() != nil) {
			continue
		}
		value := message.Get(field)
		if !field.IsList() {
			o = append(o, member{string(field.Name()), valueJSON(field, value, added)})
			continue
		}
		items := make([]any, value.List().Len())
		for j := range items {
			items[j] = valueJSON(field, value.List().Get(j), added)
		}
		o = append(o, member{string(field.Name()), items})
	}
	return o
}

func valueJSON(field protoreflect.FieldDescriptor, value protoreflect.Value, added bool) any {
	switch field.Kind() {
	case protoreflect.MessageKind:
		if !value.Message().IsValid() {
			return nil
		}
		return messageJSON(value.Message(), added)
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return known.Name()
		}
	case protoreflect.Int64Kind:
		return strconv.FormatInt(value.Int(), 10)
	case protoreflect.Uint64Kind:
		return strconv.FormatUint(value.Uint(), 10)
	case protoreflect.DoubleKind:
		if math.IsNaN(value.Float()) || math.IsInf(value.Float(), 0) {
			return value.String()
		}
	}
	return value.Interface()
}
