package syncer

// DecodeRows lets a test stand between the binlog and the rows.
var DecodeRows = &decodeRows
