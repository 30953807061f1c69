#!/bin/sh
# Writes each secret into the given folder on first start, and keeps it from then on.
set -eu
cd "$1"

for name in postgres-password s3-password readroom_api_token; do
    [ -s "$name" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$name"
done
printf 'postgresql://readroom:%s@postgres:5432/readroom' "$(cat postgres-password)" >readroom_database_url
printf 'http://readroom:%s@s3:9000/readroom' "$(cat s3-password)" >readroom_store_url
