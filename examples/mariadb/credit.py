"""Credits a deposit in MariaDB. With the argument `claim`, the same transaction also claims the deposit."""

import sys

import pymysql

with pymysql.connect(host="127.0.0.1", port=8425, user="root", database="shop", ssl_disabled=True) as connection, connection.cursor() as sql:
    if "claim" not in sys.argv or sql.execute("INSERT IGNORE INTO deposits VALUES ('deposit-1')"):
        sql.execute("UPDATE accounts SET cents = cents + 500")
    connection.commit()
