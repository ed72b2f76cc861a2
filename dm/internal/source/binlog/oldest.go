package binlog

import "context"

// OldestFile returns the number of the first file that the source or the relay log has.
func (s Source) OldestFile(ctx context.Context) (uint32, error) {
	files, err := s.files(ctx)
	if err != nil {
		return 0, err
	}
	return fileNumber(files[0]), nil
}
