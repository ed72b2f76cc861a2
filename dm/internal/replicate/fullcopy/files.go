package fullcopy

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// A dump is a directory with a file for each reader and a manifest, which is written last. A file
// is a sequence of batches: a header of three 32-bit numbers (the text's length, its rows, its
// CRC-32C), then the text that follows VALUES in an INSERT.
const (
	formatVersion = 1
	dumpPrefix    = "dump-"
	manifestName  = "manifest.json"
	headerSize    = 12
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a dump file is damaged")
)

// manifest describes a complete dump.
type manifest struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	catalog
	// Creates holds, for each target table, its first shard's own CREATE TABLE.
	Creates []creation `json:"creates"`
	Parts   []part     `json:"parts"`

	dir string
}

type creation struct {
	// Table is an index into the catalog's Tables.
	Table int    `json:"table"`
	SQL   string `json:"sql"`
}

// part is a run of one table's batches in a file. It has a progress mark of its own.
type part struct {
	Table  int    `json:"table"`
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

func (m *manifest) path() string { return filepath.Join(m.dir, manifestName) }

func (m *manifest) bytes() (total int64) {
	for _, p := range m.Parts {
		total += p.Size
	}
	return total
}

// shardsByTarget returns indexes into Tables.
func (m *manifest) shardsByTarget() map[schema.Name][]int {
	byTarget := map[schema.Name][]int{}
	for i, t := range m.Tables {
		byTarget[t.Target] = append(byTarget[t.Target], i)
	}
	return byTarget
}

// write needs no atomic rename: the target learns of a dump only after this has returned.
func (m *manifest) write() error {
	file, err := os.OpenFile(m.path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return diskError(err)
	}
	if err := errors.Join(json.NewEncoder(file).Encode(m), file.Sync(), file.Close()); err != nil {
		return diskError(err)
	}
	for _, path := range []string{m.dir, filepath.Dir(m.dir)} {
		if dir, err := os.Open(path); err == nil {
			// Not every file system can sync a directory; a dump that is lost has its own exit.
			_, _ = dir.Sync(), dir.Close()
		}
	}
	return nil
}

// readManifest fails unless the whole dump is there.
func readManifest(dir string) (*manifest, error) {
	m := &manifest{dir: dir}
	text, err := os.ReadFile(m.path())
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("%s: %w", m.path(), err)
	}
	if m.Version != formatVersion {
		return nil, fmt.Errorf("%s has version %d, not %d", m.path(), m.Version, formatVersion)
	}
	sizes := map[string]int64{}
	for _, p := range m.Parts {
		sizes[p.File] = max(sizes[p.File], p.Offset+p.Size)
	}
	for name, size := range sizes {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		if info.Size() < size {
			return nil, fmt.Errorf("%s has %d of its %d bytes", filepath.Join(dir, name), info.Size(), size)
		}
	}
	return m, nil
}

// home is the directory of this subtask's dumps.
func (c *Copy) home() string {
	// The dot that joins the two names is escaped within the second, so no two subtasks meet.
	name := url.PathEscape(c.Subtask.Name) + "." + strings.ReplaceAll(url.PathEscape(c.Subtask.SourceID), ".", "%2E")
	home := filepath.Join(c.Subtask.Dir, name)
	if absolute, err := filepath.Abs(home); err == nil {
		return absolute
	}
	return home
}

func (c *Copy) dumpDir(id string) string {
	return filepath.Join(c.home(), dumpPrefix+url.PathEscape(id))
}

// dumps lists the dumps on this machine, complete or not.
func (c *Copy) dumps() (ids []string) {
	entries, _ := os.ReadDir(c.home())
	for _, entry := range entries {
		if id, ok := strings.CutPrefix(entry.Name(), dumpPrefix); ok && entry.IsDir() {
			ids = append(ids, id)
		}
	}
	return ids
}

func (c *Copy) remove(ids []string, except string) {
	for _, id := range ids {
		if id == except {
			continue
		}
		if err := os.RemoveAll(c.dumpDir(id)); err != nil {
			c.Logger.Warn("cannot remove a dump", zap.Error(err))
		}
	}
	_ = os.Remove(c.home()) // only if it is empty
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return dmerr.FullCopy.Wrap(err, "cannot write the dump").
		Fix("give the worker a writable directory with room for the data (dir, under loaders), then resume-task")
}

// partWriter appends batches to one file, and cuts them into parts.
type partWriter struct {
	file     *os.File
	buffer   *bufio.Writer
	partSize int64
	size     int64
	parts    []part
}

func newPartWriter(path string, partSize int64) (*partWriter, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, diskError(err)
	}
	return &partWriter{file: file, buffer: bufio.NewWriterSize(file, 64<<10), partSize: partSize}, nil
}

func (w *partWriter) write(table, rows int, text []byte) error {
	if n := len(w.parts); n == 0 || w.parts[n-1].Table != table || w.parts[n-1].Size >= w.partSize {
		w.parts = append(w.parts, part{Table: table, File: filepath.Base(w.file.Name()), Offset: w.size})
	}
	var header [headerSize]byte
	binary.BigEndian.PutUint32(header[0:], uint32(len(text)))
	binary.BigEndian.PutUint32(header[4:], uint32(rows))
	binary.BigEndian.PutUint32(header[8:], crc32.Checksum(text, castagnoli))
	_, _ = w.buffer.Write(header[:]) // a bufio.Writer repeats its error
	_, err := w.buffer.Write(text)
	w.size += int64(headerSize + len(text))
	w.parts[len(w.parts)-1].Size += int64(headerSize + len(text))
	return diskError(err)
}

func (w *partWriter) sync() error { return diskError(errors.Join(w.buffer.Flush(), w.file.Sync())) }

// batch is one transaction's rows, not yet read.
type batch struct {
	text *io.SectionReader
	rows int64
	crc  uint32
}

// batchAt reads the header that lies at an offset within a part.
func batchAt(file *os.File, p part, offset int64) (batch, error) {
	var header [headerSize]byte
	if _, err := file.ReadAt(header[:], p.Offset+offset); err != nil {
		return batch{}, errors.Join(errDamaged, err)
	}
	length := int64(binary.BigEndian.Uint32(header[0:]))
	if length == 0 || offset+headerSize+length > p.Size {
		return batch{}, errDamaged
	}
	return batch{
		text: io.NewSectionReader(file, p.Offset+offset+headerSize, length),
		rows: int64(binary.BigEndian.Uint32(header[4:])),
		crc:  binary.BigEndian.Uint32(header[8:]),
	}, nil
}

func (b batch) size() int64 { return headerSize + b.text.Size() }

// copyTo reads through scratch, so that a large row is held only once.
func (b batch) copyTo(w io.Writer, scratch []byte) error {
	crc := crc32.New(castagnoli)
	if _, err := io.CopyBuffer(io.MultiWriter(w, crc), b.text, scratch); err != nil || crc.Sum32() != b.crc {
		return errors.Join(errDamaged, err)
	}
	return nil
}
