package fence

// maxIdleSeconds is the most that both servers accept.
const maxIdleSeconds = 2_000_000

// dialect is the statements of one kind of database. docs/guides/fencing.md repeats them.
type dialect struct {
	create, read, raise, lock string
	// prepare takes the seconds for which a client may neither send nor read. restore
	// undoes what of that outlasts the transaction.
	prepare string
	restore []string
}

var postgres = dialect{
	create: `CREATE TABLE IF NOT EXISTS baton_fence (resource text PRIMARY KEY, token bigint NOT NULL)`,
	read:   `SELECT token FROM baton_fence WHERE resource = $1`,
	raise: `INSERT INTO baton_fence (resource, token) VALUES ($1, $2)
		ON CONFLICT (resource) DO UPDATE SET token = excluded.token WHERE baton_fence.token < excluded.token`,
	lock:    `SELECT token FROM baton_fence WHERE resource = $1 FOR SHARE`,
	prepare: `SELECT set_config('idle_in_transaction_session_timeout', '%[1]ds', true), set_config('tcp_user_timeout', '%[1]ds', true)`,
}

var mysql = dialect{
	create: `CREATE TABLE IF NOT EXISTS baton_fence (resource varbinary(255) PRIMARY KEY, token bigint NOT NULL) ENGINE=InnoDB`,
	read:   `SELECT token FROM baton_fence WHERE resource = ?`,
	raise: `INSERT INTO baton_fence (resource, token) VALUES (?, ?)
		ON DUPLICATE KEY UPDATE token = GREATEST(token, VALUES(token))`,
	lock: `SELECT token FROM baton_fence WHERE resource = ? LOCK IN SHARE MODE`,
	// MySQL has no timeout for transactions alone. With autocommit, statements that
	// follow a deadlock would commit by themselves, unfenced.
	prepare: `SET @baton_wait = @@SESSION.wait_timeout, @baton_write = @@SESSION.net_write_timeout, @baton_autocommit = @@SESSION.autocommit,
		SESSION wait_timeout = %[1]d, SESSION net_write_timeout = %[1]d, SESSION autocommit = 0`,
	// Turning autocommit on commits, and the rollback for an ended context may be still to come.
	restore: []string{`ROLLBACK`, `SET SESSION wait_timeout = @baton_wait, SESSION net_write_timeout = @baton_write, SESSION autocommit = @baton_autocommit`},
}
