package mysql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// byKey keeps the server from scanning a table that it takes for small. A scan would wait for the locks of other groups.
const byKey = `FORCE INDEX (PRIMARY)`

// clause is some SQL, and the values of its question marks.
type clause struct {
	text string
	args []any
}

// build takes a value or a clause for each question mark.
func build(text string, args ...any) (built clause) {
	for _, arg := range args {
		inner, nested := arg.(clause)
		if !nested {
			inner = clause{"?", []any{arg}}
		}
		var before string
		before, text, _ = strings.Cut(text, "?")
		built.text, built.args = built.text+before+inner.text, append(built.args, inner.args...)
	}
	built.text += text
	return built
}

func join(clauses []clause, separator string) (joined clause) {
	texts := make([]string, len(clauses))
	for i, c := range clauses {
		texts[i], joined.args = c.text, append(joined.args, c.args...)
	}
	joined.text = strings.Join(texts, separator)
	return joined
}

func list[T any](values []T) clause {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return clause{strings.TrimSuffix(strings.Repeat("?,", len(values)), ","), args}
}

func anyOf(keys []kvstore.Key) clause {
	var buckets []clause
	for bucket, names := range kvstore.ByBucket(keys) {
		buckets = append(buckets, build(`bucket = ? AND name IN (?)`, bucket, list(names)))
	}
	return join(buckets, " OR ")
}

// script returns one transaction, whose fact "passed" lists the numbers of the writes that it has applied.
// However large the batch, it has only a few statements: the server answers each at once, and would
// keep its locks while it waited for a frozen client to read the answers.
func (c *conn) script(batch kvstore.Batch) clause {
	table, edits := clause{text: c.table}, batch.Edits()
	// The server counts in whole seconds.
	lockWait := 3
	if batch.ShortLockWait {
		lockWait = 1
	}
	// An error stops the script with its locks held. The server then hangs up, if the client does not.
	script := []clause{build(`SET wait_timeout = 3, innodb_lock_wait_timeout = ?; START TRANSACTION`, lockWait)}
	if batch.LocksEntriesFirst() {
		var keys []kvstore.Key
		for _, e := range edits {
			keys = append(keys, e.Key)
		}
		script = append(script, build(`SELECT COUNT(*) INTO @locked FROM ? `+byKey+` WHERE ? FOR UPDATE`, table, anyOf(keys)))
	}
	script = slices.Concat(script, writeRecords(table, batch), writeEntries(table, edits))
	script = append(script, build(`COMMIT; SET wait_timeout = DEFAULT; SELECT 'passed', @passed; `+selectReadOnly))
	all := join(script, "; ")
	if batch.Durable && c.logs {
		all.text += ";" + c.showReplication()
	}
	return all
}

// writeRecords sets @passed to the numbers of the writes whose records are as expected, and replaces those.
func writeRecords(table clause, batch kvstore.Batch) (script []clause) {
	var groups, replaced []string
	var expected, next [][]byte
	var created []clause
	unconditional := "0"
	for i, w := range batch.Writes {
		switch {
		case w.Group == "":
			unconditional += "," + strconv.Itoa(i+1)
		case w.Is == nil:
			// No other write has these bytes, so the record has them only if this one has made it.
			w.Is, created = w.Becomes, append(created, build(`(?, ?, ?, UTC_TIMESTAMP(6))`, w.Group, kvstore.Records, w.Becomes))
		case w.Becomes != nil:
			replaced = append(replaced, w.Group)
		}
		groups, expected, next = append(groups, w.Group), append(expected, w.Is), append(next, w.Becomes)
	}
	if strings.Join(groups, "") == "" {
		return []clause{build(`SET @passed = ?`, unconditional)}
	}
	if created != nil {
		slices.SortFunc(created, func(a, b clause) int { return strings.Compare(a.args[0].(string), b.args[0].(string)) })
		script = append(script, build(`INSERT INTO ? (name, bucket, data, written) VALUES ? ON DUPLICATE KEY UPDATE name = name`, table, join(created, ",")))
	}
	number := build(`FIELD(name, ?)`, list(groups))
	script = append(script, build(`SELECT CONCAT_WS(',', ?, GROUP_CONCAT(?)) INTO @passed FROM ? `+byKey+` WHERE bucket = ? AND name IN (?) AND data = ELT(?, ?) FOR UPDATE`,
		unconditional, number, table, kvstore.Records, list(groups), number, list(expected)))
	if replaced != nil {
		script = append(script, build(`UPDATE ? `+byKey+` SET data = ELT(?, ?), written = IF(?, UTC_TIMESTAMP(6), written) WHERE bucket = ? AND name IN (?) AND FIND_IN_SET(?, @passed)`,
			table, number, list(next), batch.Swaps, kvstore.Records, list(replaced), number))
	}
	return script
}

// writeEntries applies the edits of the writes in @passed.
func writeEntries(table clause, edits []kvstore.NumberedEdit) (script []clause) {
	var puts, deletions []clause
	var data [][]byte
	for _, e := range edits {
		if e.Data == nil {
			deletions = append(deletions, build(`bucket = ? AND name = ? AND data = COALESCE(?, data) AND FIND_IN_SET(?, @passed)`, e.Bucket, e.Name, e.Was, e.Write))
			continue
		}
		// The data stays out of these rows, because a long value would put them in a table on disk.
		data = append(data, e.Data)
		puts = append(puts, build(`SELECT ? AS b, ? AS n, ? AS place, ? AS number`, []byte(e.Bucket), []byte(e.Name), len(data), e.Write))
	}
	if puts != nil {
		script = append(script, build(`REPLACE INTO ? SELECT b, n, ELT(place, ?), UTC_TIMESTAMP(6) FROM (?) AS edits WHERE FIND_IN_SET(number, @passed)`,
			table, list(data), join(puts, " UNION ALL ")))
	}
	if deletions != nil {
		script = append(script, build(`DELETE ? FROM ? `+byKey+` WHERE ?`, table, table, join(deletions, " OR ")))
	}
	return script
}
