#!/bin/sh
# Starts a MariaDB that has no data, and waits until it answers.
rm -rf .data && mkdir .data
PATH=$PATH:/usr/sbin mariadbd --no-defaults --datadir="$PWD/.data" --socket=socket --bind-address=127.0.0.1 --port=8425 \
    --user="$(id -un)" --skip-grant-tables --innodb-log-file-size=8M &
until mariadb --no-defaults -h 127.0.0.1 -P 8425 -e 'CREATE DATABASE shop'; do sleep 1; done
