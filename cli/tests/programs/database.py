"""A job that uses PostgreSQL through psycopg, in the way that its argument names."""

import os
import sys

import psycopg


def protocols(db):
    db.execute("INSERT INTO entries VALUES ('simple'); INSERT INTO entries VALUES ('a;b')")
    for _ in range(2):
        assert db.execute("SELECT count(*) FROM entries WHERE id <> %s", ["x"], prepare=True).fetchone()[0] >= 2
    with db.cursor().copy("COPY entries FROM STDIN") as copy:
        for number in range(20_000):
            copy.write_row([f"copied {number}"])
    with db.cursor().copy("COPY entries TO STDOUT") as copy:
        assert sum(1 for _ in copy.rows()) >= 20_002
    with db.pipeline():
        db.cursor().executemany("INSERT INTO entries VALUES (%s) RETURNING id", [["p" * 2000]] * 2000, returning=True)
    try:
        db.execute("INSERT INTO entries VALUES (NULL)")
    except psycopg.errors.NotNullViolation:
        db.execute("SELECT credit()")


def credit(db, lock):
    with db.transaction():
        cents = db.execute(f"SELECT cents FROM accounts {lock}").fetchone()[0]
        if db.execute("INSERT INTO entries SELECT %s WHERE NOT EXISTS (SELECT FROM entries)", ["e"]).rowcount:
            db.execute("UPDATE accounts SET cents = %s", [cents + 1])


with psycopg.connect(host=os.environ["HOST"], port=os.environ["DB_PORT"], user=os.environ["LOGIN"], password=os.environ["WORD"], autocommit=True) as db:
    protocols(db) if sys.argv[1] == "protocols" else credit(db, "FOR UPDATE" if sys.argv[1] == "locked" else "")
