package testdb

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// header is the size of a packet's length and sequence number.
const header = 4

// readPacket returns one packet, with its header.
func readPacket(r io.Reader) ([]byte, error) {
	packet := make([]byte, header)
	if _, err := io.ReadFull(r, packet); err != nil {
		return nil, err
	}
	packet = append(packet, make([]byte, mysql.FixedLengthInt(packet[:3]))...)
	_, err := io.ReadFull(r, packet[header:])
	return packet, err
}

func isQuery(packet []byte) bool { return len(packet) > header && packet[header] == mysql.COM_QUERY }

// errorPacket returns the reply to a query that has failed.
func errorPacket(code uint16, message string) []byte {
	const sequence = 1 << 24
	payload := append(binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, code), "#HY000"+message...)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(payload))|sequence), payload...)
}

// readBuffered returns the bytes that have arrived. They last until the next read.
func readBuffered(r *bufio.Reader) ([]byte, error) {
	arrived, _ := r.Peek(r.Buffered())
	_, err := r.Discard(len(arrived))
	return arrived, err
}

// readToLastResult returns a query's reply up to its first packet that promises no further result.
// A server answers each statement as it goes, so its first answer comes before any COMMIT has run.
func readToLastResult(r *bufio.Reader) (reply []byte, err error) {
	for {
		packet, err := readPacket(r)
		if err != nil {
			return nil, err
		}
		reply = append(reply, packet...)
		if !promisesMore(packet[header:]) {
			return reply, nil
		}
	}
}

func promisesMore(payload []byte) bool {
	if payload[0] != mysql.OK_HEADER {
		return false
	}
	// The status follows the count of rows and the last insert id.
	_, _, rows := mysql.LengthEncodedInt(payload[1:])
	_, _, id := mysql.LengthEncodedInt(payload[1+rows:])
	return binary.LittleEndian.Uint16(payload[1+rows+id:])&mysql.SERVER_MORE_RESULTS_EXISTS != 0
}
