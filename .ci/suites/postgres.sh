# The outbox and the inbox on Debian's PostgreSQL, through pgx and database/sql, and the relay's speed.
prepare() { need_apt postgresql python3-minimal; }

check() {
  programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
  data=$(mktemp -d)
  password=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' \n')
  echo "$password" >"$data/password"
  owner=(env --chdir="$data")
  if ((EUID == 0)); then # PostgreSQL does not run as root
    chown -R postgres "$data"
    owner+=(setpriv --reuid postgres --regid postgres --init-groups)
  fi
  trap '"${owner[@]}" "$programs/pg_ctl" stop -s -D db -m immediate || true; rm -rf "$data"' EXIT
  "${owner[@]}" "$programs/initdb" -D db -U outbox --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null
  # PostgreSQL cannot ask the system for a port. If this one is taken meanwhile, the start fails.
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  "${owner[@]}" "$programs/pg_ctl" start -s -w -D db -l log -o "-h 127.0.0.1 -p $port -k ''" || { cat "$data/log"; return 1; }

  export CLOAKROOM_TEST_POSTGRES="postgres://outbox:$password@127.0.0.1:$port/postgres?sslmode=disable"
  go test -tags postgres -count=1 -parallel 4 ./client/outbox/...
  go test -tags postgres -run '^$' -bench Relay -benchtime 50000x ./client/outbox
}
