package checkpoint

import (
	"context"
	"database/sql"
)

// database is one job's rows in the SQLite file.
type database struct {
	db  *sql.DB
	job string
}

// read also returns where this revision was uploaded, if it was.
func (d *database) read(ctx context.Context) (saved progress, syncedTo string, err error) {
	// One statement, so that it sees one state of a file that others write.
	rows, err := d.db.QueryContext(ctx,
		`SELECT revision, synced_to, key, value FROM jobs LEFT JOIN entries USING (job) WHERE job = ?`, d.job)
	if err != nil {
		return progress{}, "", explain(err)
	}
	defer func() { _ = rows.Close() }()

	saved = emptyProgress(0)
	for rows.Next() {
		var key sql.NullString
		var value []byte
		if err := rows.Scan(&saved.Revision, &syncedTo, &key, &value); err != nil {
			return progress{}, "", err
		}
		if key.Valid {
			saved.Entries[key.String] = value
		}
	}
	return saved, syncedTo, explain(rows.Err())
}

// write applies the entries, in which a nil value deletes. With replace, it first drops all others.
func (d *database) write(ctx context.Context, changes progress, replace bool) error {
	return transact(ctx, d.db, func(tx *sql.Tx) (err error) {
		if replace {
			if _, err := tx.ExecContext(ctx, `DELETE FROM entries WHERE job = ?`, d.job); err != nil {
				return err
			}
		}
		for key, value := range changes.Entries {
			if value == nil {
				_, err = tx.ExecContext(ctx, `DELETE FROM entries WHERE job = ? AND key = ?`, d.job, key)
			} else {
				_, err = tx.ExecContext(ctx, `REPLACE INTO entries VALUES (?, ?, ?)`, d.job, key, string(value))
			}
			if err != nil {
				return err
			}
		}
		_, err = tx.ExecContext(ctx, `REPLACE INTO jobs VALUES (?, ?, '')`, d.job, changes.Revision)
		return err
	})
}

// markSynced does nothing if the job has moved past revision.
func (d *database) markSynced(ctx context.Context, revision int64, location string) error {
	_, err := d.db.ExecContext(ctx, `UPDATE jobs SET synced_to = ? WHERE job = ? AND revision = ?`, location, d.job, revision)
	return explain(err)
}

// remove drops a job that has no entries left.
func (d *database) remove(ctx context.Context) error {
	_, err := d.db.ExecContext(ctx, `DELETE FROM jobs WHERE job = ?`, d.job)
	return explain(err)
}

func transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return explain(err)
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // After some errors SQLite has already rolled back.
		return explain(err)
	}
	return explain(tx.Commit())
}
