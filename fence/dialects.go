package fence

// maxIdleSeconds is the most that both servers accept.
const maxIdleSeconds = 2_000_000

// dialect is the statements of one kind of database. docs/fencing.md repeats them.
type dialect struct {
	create, read, raise, lock string
	// limitIdling takes seconds. restoreIdling is empty if the limit ends with the transaction.
	limitIdling, restoreIdling string
}

var postgres = dialect{
	create: `CREATE TABLE IF NOT EXISTS baton_fence (resource text PRIMARY KEY, token bigint NOT NULL)`,
	read:   `SELECT token FROM baton_fence WHERE resource = $1`,
	raise: `INSERT INTO baton_fence (resource, token) VALUES ($1, $2)
		ON CONFLICT (resource) DO UPDATE SET token = excluded.token WHERE baton_fence.token < excluded.token`,
	lock:        `SELECT token FROM baton_fence WHERE resource = $1 FOR SHARE`,
	limitIdling: `SET LOCAL idle_in_transaction_session_timeout = '%ds'`,
}

var mysql = dialect{
	create: `CREATE TABLE IF NOT EXISTS baton_fence (resource varbinary(255) PRIMARY KEY, token bigint NOT NULL) ENGINE=InnoDB`,
	read:   `SELECT token FROM baton_fence WHERE resource = ?`,
	raise: `INSERT INTO baton_fence (resource, token) VALUES (?, ?)
		ON DUPLICATE KEY UPDATE token = GREATEST(token, VALUES(token))`,
	lock: `SELECT token FROM baton_fence WHERE resource = ? LOCK IN SHARE MODE`,
	// MySQL has no timeout for transactions alone.
	limitIdling:   `SET @baton_wait_timeout = @@SESSION.wait_timeout, SESSION wait_timeout = %d`,
	restoreIdling: `SET SESSION wait_timeout = @baton_wait_timeout`,
}
