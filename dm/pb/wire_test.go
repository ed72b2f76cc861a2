package pb

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// firstOwnField is where additions to stock DM's messages begin.
const firstOwnField = 100

// describe renders what is on the wire, one method, enum or message a line, as in testdata/stock.txt.
func describe() map[string]string {
	lines := map[string]string{}
	for _, file := range []protoreflect.FileDescriptor{File_dm_pb_status_proto, File_dm_pb_relay_proto, File_dm_pb_validation_proto, File_dm_pb_worker_proto, File_dm_pb_lock_proto, File_dm_pb_master_proto} {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				lines[fmt.Sprintf("/%s/%s", service.FullName(), method.Name())] = fmt.Sprintf("%s %s", method.Input().Name(), method.Output().Name())
			}
		}
		for i := range file.Enums().Len() {
			enum := file.Enums().Get(i)
			var values []string
			for j := range enum.Values().Len() {
				values = append(values, fmt.Sprintf("%d %s", enum.Values().Get(j).Number(), enum.Values().Get(j).Name()))
			}
			lines[string(enum.Name())] = strings.Join(values, ", ")
		}
		for i := range file.Messages().Len() {
			message := file.Messages().Get(i)
			var fields []string
			for j := range message.Fields().Len() {
				if field := message.Fields().Get(j); field.Number() < firstOwnField {
					fields = append(fields, fmt.Sprintf("%d %s%s", field.Number(), field.JSONName(), typeOf(field)))
				}
			}
			lines[string(message.Name())] = strings.Join(fields, ", ")
		}
	}
	return lines
}

// typeOf leaves out "string", the commonest type.
func typeOf(field protoreflect.FieldDescriptor) string {
	name := strings.TrimPrefix(field.Kind().String(), "string")
	switch {
	case field.Message() != nil:
		name = string(field.Message().Name())
	case field.Enum() != nil:
		name = string(field.Enum().Name())
	}
	if field.IsList() {
		name = "[]" + name
	}
	return strings.TrimSuffix(":"+name, ":")
}

func TestWireFormatIsStocks(t *testing.T) {
	fixture, err := os.ReadFile("testdata/stock.txt")
	require.NoError(t, err)
	ours, checked := describe(), 0
	for line := range strings.Lines(string(fixture)) {
		if name, want, ok := strings.Cut(strings.TrimSpace(line), " = "); ok && !strings.HasPrefix(name, "#") {
			require.Equal(t, want, ours[name], name)
			checked++
		}
	}
	require.Equal(t, 77, checked)
}
