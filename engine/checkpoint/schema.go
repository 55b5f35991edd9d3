package checkpoint

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

const (
	applicationID = 0x524d5142 // "RMQB"
	schemaVersion = 1
	schema        = `
		CREATE TABLE jobs (
			job       TEXT PRIMARY KEY,
			revision  INTEGER NOT NULL,
			synced_to TEXT NOT NULL
		) WITHOUT ROWID;
		CREATE TABLE entries (
			job   TEXT NOT NULL,
			key   TEXT NOT NULL,
			value TEXT NOT NULL,
			PRIMARY KEY (job, key)
		) WITHOUT ROWID;
		PRAGMA application_id = %d;
		PRAGMA user_version = %d;`

	// With a write-ahead log and normal syncing, a commit is a write with no
	// flush: it survives the process, and a power cut leaves an earlier state.
	// There may be no temporary directory for a large statement's journal.
	writeOptions = "mode=rw&_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=synchronous(normal)&_pragma=temp_store(memory)"
	readOptions  = "mode=ro&_pragma=busy_timeout(60000)"
)

var (
	errNewer   = errors.New("a newer release wrote this checkpoint. To resume its jobs, upgrade to that release")
	errForeign = errors.New("the file is not one of this tool's checkpoints, and was not changed. Choose another path")
)

func openDatabase(ctx context.Context, path string, readOnly bool) (*sql.DB, error) {
	switch {
	case path == "":
		return openInMemory(ctx)
	case readOnly:
		return openForReading(ctx, path)
	}
	return openForWriting(ctx, path)
}

func openInMemory(ctx context.Context) (*sql.DB, error) {
	db, _, err := connect(ctx, ":memory:")
	if err != nil {
		return nil, err
	}
	return db, closeOnError(db, createSchema(ctx, db))
}

func openForReading(ctx context.Context, path string) (*sql.DB, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return openInMemory(ctx)
	}
	source, err := fileSource(path, readOptions)
	if err != nil {
		return nil, err
	}
	// Even a reader creates the log and its index, unless told that nobody
	// writes. Nobody does while there is no log.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		if _, err := os.Stat(resolved + "-wal"); errors.Is(err, fs.ErrNotExist) {
			source += "&immutable=1"
		}
	}
	db, blank, err := connect(ctx, source)
	if err != nil || !blank {
		return db, err
	}
	_ = db.Close() // Nothing was written.
	return openInMemory(ctx)
}

func openForWriting(ctx context.Context, path string) (*sql.DB, error) {
	source, err := fileSource(path, writeOptions)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// SQLite does not wait for others who are turning on the same file's log.
	unlock, err := awaitLock(ctx, path+".lock")
	if err != nil {
		return nil, err
	}
	defer func() { _ = unlock() }()

	if err := createPrivately(path); err != nil {
		return nil, err
	}
	db, blank, err := connect(ctx, source)
	if err != nil || !blank {
		return db, err
	}
	if _, err = db.ExecContext(ctx, `PRAGMA journal_mode = wal`); err == nil {
		err = createSchema(ctx, db)
	}
	return db, closeOnError(db, err)
}

// createPrivately never opens a file that exists: closing it would drop the
// locks that SQLite holds on it elsewhere in this process.
func createPrivately(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return file.Close()
}

func fileSource(path, options string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("the path is not a file. Give the path of a file, such as checkpoints.db")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"), RawQuery: options}
	return source.String(), nil
}

// connect opens a database that is either ours or blank.
func connect(ctx context.Context, source string) (db *sql.DB, blank bool, err error) {
	if db, err = sql.Open("sqlite", source); err != nil {
		return nil, false, err
	}
	db.SetMaxOpenConns(1)

	var application, version, tables int
	err = db.QueryRowContext(ctx, `
		SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &tables)
	switch {
	case err != nil:
	case application == 0 && version == 0 && tables == 0:
		blank = true
	case application != applicationID:
		err = errForeign
	case version != schemaVersion:
		err = errNewer
	}
	return db, blank, closeOnError(db, err)
}

func createSchema(ctx context.Context, db *sql.DB) error {
	return transact(ctx, db, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, fmt.Sprintf(schema, applicationID, schemaVersion))
		return err
	})
}

func closeOnError(db *sql.DB, err error) error {
	if err != nil {
		_ = db.Close() // The first error is the one that matters.
	}
	return err
}

// explain adds the remedy to the failures that a user can fix.
func explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	const primaryCode = 0xff
	switch failure.Code() & primaryCode {
	case sqlitelib.SQLITE_NOTADB:
		return errForeign
	case sqlitelib.SQLITE_CORRUPT:
		return fmt.Errorf("the file is damaged: %w. Move the file away to continue without its progress", err)
	case sqlitelib.SQLITE_READONLY, sqlitelib.SQLITE_CANTOPEN:
		return fmt.Errorf("%w. Check the permissions of the file and its directory", err)
	}
	return err
}
