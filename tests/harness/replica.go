package harness

import "fmt"

// Follow makes the server a replica, by GTID, of another that has all its transactions.
func (db *DB) Follow(primary *DB) {
	db.t.Helper()
	db.Spoil()
	primary.Spoil()
	db.Exec(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1",
		primary.Server.Host, primary.Server.Port), "START REPLICA")
}

// Detach waits until a replica has all that its primary has, and ends the replication.
func (db *DB) Detach(primary *DB) {
	db.t.Helper()
	// Started again, it does not wait to reconnect.
	db.Exec("STOP REPLICA", "START REPLICA")
	if db.Value("SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?)", primary.Position().GTID, Patience.Seconds()) != "0" {
		status, _ := db.Query("SHOW REPLICA STATUS")
		db.t.Fatalf("the replica does not catch up: %q", status)
	}
	db.Exec("STOP REPLICA", "RESET REPLICA ALL")
}
