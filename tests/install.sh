#!/usr/bin/env bash
# For `make test-install`. Installs as docs/install.md says, into a copy of Postgres outside the
# checkout. Then the example configs are filled in, and a signed webhook has to settle a hold.
#   deb, tarball   what `make package` made
#   git            a clone of the last commit: `make install` and `cargo install --git`
#   pgrx           `cargo pgrx install` and `cargo pgrx package`, which need cargo-pgrx
set -euo pipefail
umask 022
version=$1 major=$2
checkout=$PWD
target=$(realpath "$CARGO_TARGET_DIR")
bindir=$("$PG_CONFIG" --bindir) libdir=$("$PG_CONFIG" --pkglibdir) sharedir=$("$PG_CONFIG" --sharedir)
unset "${!PG@}" MAKEFLAGS

scratch=$(mktemp -d /var/tmp/pg_postage-install-XXXXXX)
chmod 755 "$scratch"
cd "$scratch"
root=$scratch/root
as_server=()
((EUID != 0)) || as_server=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
services=()

stop() {
    if ((${#services[@]})); then
        kill "${services[@]}" 2>/dev/null || true
        wait
    fi
    services=()
    [[ ! -f $root/server/data/postmaster.pid ]] ||
        "${as_server[@]}" "$root$bindir/pg_ctl" stop --silent --mode=immediate --pgdata="$root/server/data"
}
trap 'stop; rm -rf "$scratch"' EXIT

fail() {
    echo "$way: $*" >&2
    tail -n 20 "$root"/*.log >&2 || true
    exit 1
}

eventually() {
    for _ in {1..600}; do
        if "$@"; then return; fi
        sleep 0.1
    done
    fail "gave up waiting for: $*"
}

sql() { "$bindir/psql" -XqtA --set=ON_ERROR_STOP=1 --host="$root/server" --username=postgres --command="$1"; }
gives() { [[ $(sql "$1") == "$2" ]]; }

copy_postgres() {
    rm -rf "$root"
    for directory in "$bindir" "$libdir" "$sharedir"; do
        mkdir -p "$root$directory"
        cp -RP "$directory/." "$root$directory"
    done
    [[ $("$root$bindir/pg_config" --sharedir) == "$root"/* ]] || fail "needs a Postgres that runs from a copy, such as Debian's"
    rm -f "$root$libdir"/pg_postage* "$root$sharedir"/extension/pg_postage*
}

# Each of these installs, and says where the programs, their units and their example configs are.

dpkg_in_root() {
    # The copy has no database of packages, so apt judges the dependencies instead.
    dpkg --root="$root" --log=/dev/null --force-script-chrootless --force-depends "$@" >"$root/dpkg.log" 2>&1 ||
        fail "dpkg $* failed"
}

install_deb() {
    local architecture deb
    architecture=$(dpkg --print-architecture)
    local debs=("$target"/package/{postgresql-"$major"-pg-postage,postage}_"$version"_"$architecture".deb)
    apt-get install --simulate "${debs[@]}" >/dev/null
    if ((EUID == 0)); then
        mkdir -p "$root"/{etc,var/lib/dpkg}
        dpkg_in_root --install "${debs[@]}"
        has_users=1
    else
        for deb in "${debs[@]}"; do dpkg-deb --extract "$deb" "$root"; done
    fi
    programs=$root/usr/bin units=$root/usr/lib/systemd/system examples=$root/usr/share/postage
}

install_tarball() {
    tar xf "$target/package/pg_postage-$version-pg$major-linux-$(uname -m).tar.gz"
    install -m 755 pg_postage-*/lib/* "$root$libdir"
    install -m 644 pg_postage-*/share/extension/* "$root$sharedir/extension"
    mkdir -p "$root"/{etc,usr/local}
    tar xf "$target/package/postage-$version-linux-$(uname -m).tar.gz" -C "$root/usr/local" --strip-components=1 --no-overwrite-dir
    if ((EUID == 0)) && command -v systemd-sysusers >/dev/null; then
        systemd-sysusers --root="$root" postage.conf 2>/dev/null
        systemd-tmpfiles --root="$root" --create postage.conf
        has_users=1
    fi
    programs=$root/usr/local/bin units=$root/usr/local/lib/systemd/system examples=$root/usr/local/share/postage
}

install_git() {
    git clone --quiet "file://$checkout" clone
    make --silent -C clone install PG_CONFIG="$bindir/pg_config" DESTDIR="$root" CARGO_TARGET_DIR="$target/clone"
    cargo install --quiet --locked --git "file://$checkout" --rev "$(git -C clone rev-parse HEAD)" \
        --root "$root/cargo" --target-dir "$target/cargo-install" postage-relay postage-sender postage-cli
    programs=$root/cargo/bin units=$scratch/clone/relay/package examples=$scratch/clone/relay/package
}

# Without comments, as pgrx puts some of its own around the script.
statements() { sed -E '/^\/\*.*\*\/$/d; /^\/\*/,/^\*\/$/d; /^(--|$)/d' "$1"; }

install_pgrx() {
    local script=$sharedir/extension/pg_postage--$version.sql file headers
    # cargo-pgrx compiles against the headers of the Postgres that it installs into.
    headers=$("$bindir/pg_config" --includedir-server)
    mkdir -p "$root${headers%/*}"
    ln -s "$headers" "$root$headers"
    (
        cd "$checkout"
        export PGRX_PG_CONFIG_PATH=$bindir/pg_config CARGO_TARGET_DIR=$target/pgrx
        cargo pgrx install --package pg_postage --release --pg-config "$root$bindir/pg_config"
        cargo pgrx package --package pg_postage --pg-config "$bindir/pg_config" --out-dir "$scratch/packaged"
        make --silent install-files PG_CONFIG="$bindir/pg_config" DESTDIR="$scratch/made" CARGO_TARGET_DIR="$target"
    )
    diff <(cd made && find . -type f | sort) <(cd packaged && find . -type f | sort) || fail "cargo pgrx packages other files than make"
    for file in "$root$script" "packaged$script"; do
        diff <(statements "made$script") <(statements "$file") ||
            fail "$file is not the script that make installs"
    done
    programs=$target/release units=$checkout/relay/package examples=$checkout/relay/package
}

# Runs a unit's command with its environment file, and as its user where the installation made one.
start() {
    local unit=$units/postage-$1.service as_user=() command environment ids
    read -ra command < <(sed -n "s,/etc/,$root/etc/,; s/^ExecStart=//p" "$unit")
    mapfile -t environment < <(grep -v '^#' "$root$(sed -n 's/^EnvironmentFile=//p' "$unit")")
    if ((has_users)); then
        IFS=: read -ra ids < <(grep "^$(sed -n 's/^User=//p' "$unit"):" "$root/etc/passwd")
        as_user=(setpriv --reuid="${ids[2]}" --regid="${ids[3]}" --clear-groups)
        [[ $("${as_user[@]}" find "$root/etc/postage" -name environment 2>/dev/null) == "$root/etc/postage/$1/environment" ]] ||
            fail "postage-$1 has to reach its own secrets and no others"
    fi
    "${as_user[@]}" env -i PATH="$programs" "${environment[@]}" "${command[@]}" >"$root/$1.log" 2>&1 &
    services+=($!)
}

main_job() {
    local password key body now signature address status etc=$root/etc/postage service
    password=$(openssl rand -hex 16) key=$(openssl rand -hex 12)
    install -d -m 711 "$root/server"
    (umask 077 && echo "$password" >"$root/server/password")
    ((EUID != 0)) || chown -R nobody "$root/server"
    "${as_server[@]}" "$root$bindir/initdb" --username=postgres --pwfile="$root/server/password" --auth=scram-sha-256 \
        --encoding=UTF8 --locale=C --no-sync "$root/server/data" >/dev/null
    "${as_server[@]}" "$root$bindir/pg_ctl" start --silent --pgdata="$root/server/data" --log="$root/server/log" \
        --options="-c listen_addresses= -k $root/server"
    export PGPASSWORD=$password
    sql "CREATE EXTENSION pg_postage;
         CREATE ROLE relay LOGIN PASSWORD '$password' IN ROLE postage_relay;
         CREATE ROLE sender LOGIN PASSWORD '$password' IN ROLE postage_sender;
         SELECT postage.create_source('mail', 'resend'), postage.create_wallet('acme'), postage.top_up('acme', 'first', 25),
                postage.reserve('acme', 'k', 'email', 'ada@example.com', 0.5, reference => 'ada-1')" >/dev/null

    for service in relay sender; do
        mkdir -p "$etc/$service"
        cp "$examples/$service"/* "$etc/$service"
        sed -i "s,@localhost/shop,@/postgres?host=$root/server,; s/^PGPASSWORD=/&$password/" "$etc/$service/environment"
    done
    sed -i -E 's/127.0.0.1:[0-9]+/127.0.0.1:0/' "$etc/relay/relay.toml"
    sed -i 's/smtp.example.com/localhost/' "$etc/sender/sender.toml"
    echo "whsec_$(printf %s "$key" | openssl base64)" >"$etc/relay/resend-signing-secret"
    echo unused >"$etc/sender/smtp-password"
    start relay
    start sender
    eventually grep -q 'listening on' "$root/relay.log"
    eventually grep -q 'sending receipts' "$root/sender.log"
    DATABASE_URL="postgres://relay@/postgres?host=$root/server" "$programs/postage" check --config "$etc/relay/relay.toml" \
        >"$root/check.log" || fail 'postage check found a fault'

    address=$(sed -n 's/.*listening on //p' "$root/relay.log") now=$(date +%s)
    body='{"type": "email.delivered", "data": {"to": ["ada@example.com"], "email_id": "1", "tags": {"postage_ref": "ada-1"}}}'
    signature=$(printf %s "msg_1.$now.$body" | openssl dgst -sha256 -hmac "$key" -binary | openssl base64)
    status=$(curl --silent --noproxy '*' --output /dev/null --write-out '%{http_code}' "http://$address/hooks/mail" \
        --header 'svix-id: msg_1' --header "svix-timestamp: $now" --header "svix-signature: v1,$signature" --data-binary "$body")
    [[ $status == 200 ]] || fail "the relay answered $status"
    eventually gives 'SELECT balance, held FROM postage.wallets' '24.500000|0.000000'
    gives 'SELECT * FROM postage.audit()' '' || fail 'audit() found broken invariants'
    stop
}

for way in "${@:3}"; do
    [[ $(type -t "install_$way") == function ]] || fail 'the ways are deb, tarball, git and pgrx'
    has_users=0
    copy_postgres
    "install_$way"
    main_job
    if [[ $way == deb ]] && ((has_users)); then
        dpkg_in_root --purge postage "postgresql-$major-pg-postage"
        [[ ! -e $programs/postage-relay && ! -e $root$libdir/pg_postage.so ]] || fail 'a purge left files'
        [[ -s $root/etc/postage/relay/resend-signing-secret ]] || fail 'a purge removed a key'
    fi
    echo "$way: installed, and a signed webhook settled a hold"
done
