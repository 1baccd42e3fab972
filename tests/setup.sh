#!/usr/bin/env bash
# Installs what is missing of: compiler, server, node, openssl, faketime, smtp, pgbouncer, curl, dpkg, shellcheck,
# flake8, promtool.
# Without apt it says what to install, as it always does for Rust and Node.js, which distributions ship too old.
set -euo pipefail
cd "$(dirname "$0")"
pg_config=${PG_CONFIG:-pg_config}

fail() {
    echo "pg_postage: $*" >&2
    exit 1
}
have() { command -v "$1" >/dev/null; }
pg_has() { [[ -e "$("$pg_config" "$1" 2>/dev/null)/$2" ]]; }

have_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

have_node() { have node && have npm && (($(node --print 'parseInt(process.versions.node)') >= 26)); }

apt_get() {
    local sudo=()
    if ((EUID != 0)); then
        have sudo || fail "ask an administrator to install: ${missing[*]}"
        sudo=(sudo)
    fi
    as_root=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive)
    "${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# The major version of the Postgres that is here, else of the one that the distribution ships.
postgres_major() {
    { "$pg_config" --version 2>/dev/null || apt-cache depends postgresql | grep 'Depends: postgresql-[0-9]'; } |
        sed -E 's/[^0-9]*([0-9]+).*/\1/;q'
}

require_supported() {
    (($1 >= 15 && $1 <= 18)) || fail "needs Postgres 15 to 18, not $1: install one and set PG_CONFIG to its pg_config"
}

install_missing() {
    have apt-get || fail "install your system's equivalent of these packages and try again: ${missing[*]}"
    apt_get update
    local install=(install -y --no-install-recommends --no-upgrade) major
    if [[ ${missing[*]} == *postgresql* ]]; then
        major=$(postgres_major)
        require_supported "$major"
        missing=("${missing[@]/VERSION/$major}")
        # Debian's server package creates and starts a cluster unless it is told not to.
        local setting=/etc/postgresql-common/createcluster.d/pg_postage.conf
        apt_get "${install[@]}" postgresql-common
        "${as_root[@]}" install -D -m 644 /dev/null "$setting"
        # shellcheck disable=SC2064 # `setting` is out of scope by the time the trap runs
        trap "\"\${as_root[@]}\" rm -f $setting" EXIT
        echo 'create_main_cluster = false' | "${as_root[@]}" tee "$setting" >/dev/null
    fi
    echo "Installing ${missing[*]}" >&2
    # Debian starts a PgBouncer service on installation, unless that is masked.
    if [[ " ${missing[*]} " == *" pgbouncer "* && -d /run/systemd/system ]]; then
        "${as_root[@]}" systemctl mask --quiet pgbouncer.service
        echo "Masked pgbouncer.service, since the tests start a PgBouncer of their own." >&2
    fi
    apt_get "${install[@]}" "${missing[@]}"
}

# Installing Debian's package would start a Prometheus server, so only this program is taken out of it.
unpack_promtool() (
    have apt-get || fail "install promtool, which comes with Prometheus, and try again"
    missing=(prometheus)
    apt-cache show prometheus &>/dev/null || apt_get update
    package=prometheus
    if apt-cache show promtool 2>/dev/null | grep -q '^Package:'; then package=promtool; fi
    mkdir -p .tools
    cd .tools
    download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
    "${download[@]}" || { apt_get update && "${download[@]}"; }
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
    rm "$package"_*.deb
)

[[ $pg_config == pg_config ]] || have "$pg_config" || fail "PG_CONFIG names $pg_config, which does not exist"
missing=()
for need in "$@"; do
    case $need in
    compiler)
        have cargo || fail "install Rust 1.100 or later (https://rustup.rs) and try again"
        have rustfmt || fail "pgrx needs rustfmt: run 'rustup component add rustfmt'"
        have cc || missing+=(build-essential)
        have_libclang || missing+=(libclang-dev)
        [[ -n ${CLANG_PATH:-} ]] || have clang || missing+=(clang)
        pg_has --includedir-server postgres.h || missing+=(postgresql-server-dev-VERSION)
        ;;
    server) pg_has --bindir postgres || missing+=(postgresql-VERSION) ;;
    node) have_node || fail "install Node.js 26 or later with npm (https://nodejs.org) and try again" ;;
    openssl) have openssl || missing+=(openssl) ;;
    faketime) compgen -G '/usr/lib*/faketime' >/dev/null || compgen -G '/usr/lib/*/faketime' >/dev/null || missing+=(libfaketime) ;;
    smtp) /usr/bin/python3 -c 'import aiosmtpd' 2>/dev/null || missing+=(python3-aiosmtpd) ;;
    pgbouncer) have pgbouncer || have /usr/sbin/pgbouncer || missing+=(pgbouncer) ;;
    curl) have curl || missing+=(curl) ;;
    dpkg) ! have dpkg || have dpkg-shlibdeps || missing+=(dpkg-dev) ;;
    flake8) have flake8 || missing+=(flake8) ;;
    shellcheck) have shellcheck || missing+=(shellcheck) ;;
    promtool) have promtool || [[ -x .tools/promtool ]] || unpack_promtool ;;
    *) fail "unknown need: $need" ;;
    esac
done
((${#missing[@]} == 0)) || install_missing
require_supported "$(postgres_major)"

if [[ " $* " == *" node "* && ! node_modules/.package-lock.json -nt package-lock.json ]]; then
    npm ci --no-audit --no-fund --ignore-scripts
fi
