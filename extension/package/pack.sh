#!/usr/bin/env bash
# Packs what `make build` made, for `make package`. MAINTAINER names who answers for the packages.
set -euo pipefail
umask 022
version=$1 major=$2
maintainer=${MAINTAINER:-pg_postage maintainers <maintainers@example.invalid>}
out=$CARGO_TARGET_DIR/package
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"

# tarball NAME TREE
tarball() {
    tar --create --gzip --sort=name --owner=root:0 --group=root:0 --transform="s,^\.,$1," \
        --file="$out/$1.tar.gz" --directory="$2" .
    echo "$out/$1.tar.gz"
}

# deb SOURCE TREE, where the folder SOURCE has the control file and any maintainer scripts
deb() {
    local source=$1 tree=$2 binaries libraries architecture name script
    mapfile -t binaries < <(find "$tree" -type f -perm -u+x)
    # dpkg-shlibdeps expects both.
    install -D -m 644 /dev/null "$stage/debian/control"
    mkdir "$tree/DEBIAN"
    libraries=$(cd "$stage" && dpkg-shlibdeps -O "${binaries[@]}")
    architecture=$(dpkg --print-architecture)
    local control=$tree/DEBIAN/control text
    text=$(<"$source/control")
    text=${text//@MAJOR@/"$major"}
    text=${text//@VERSION@/"$version"}
    text=${text//@ARCHITECTURE@/"$architecture"}
    text=${text//@MAINTAINER@/"$maintainer"}
    text=${text//@LIBRARIES@/"${libraries#shlibs:Depends=}"}
    text=${text//@SIZE@/"$(du -sk "$tree" | cut -f1)"}
    echo "$text" >"$control"
    name=$(sed -n 's/^Package: //p' "$control")
    install -D -m 644 LICENSE "$tree/usr/share/doc/$name/copyright"
    gzip -9n <CHANGELOG.md >"$tree/usr/share/doc/$name/changelog.gz"
    for script in postinst prerm; do
        [[ ! -f $source/$script ]] || install -m 755 "$source/$script" "$tree/DEBIAN"
    done
    (cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    dpkg-deb --root-owner-group -Zgzip --build "$tree" "$out/${name}_${version}_$architecture.deb" >/dev/null
    echo "$out/${name}_${version}_$architecture.deb"
}

libdir=$("$PG_CONFIG" --pkglibdir)
extdir=$("$PG_CONFIG" --sharedir)/extension
make --silent install-files DESTDIR="$stage/extension"
# The tarball has no system's paths in it.
install -D -m 755 -t "$stage/flat/lib" "$stage/extension$libdir"/*
install -D -m 644 -t "$stage/flat/share/extension" "$stage/extension$extdir"/*
install -m 644 LICENSE "$stage/flat"
tarball "pg_postage-$version-pg$major-linux-$(uname -m)" "$stage/flat"

prefix=$stage/programs/usr
install -D -m 755 -t "$prefix/bin" "$CARGO_TARGET_DIR"/release/{postage-relay,postage-sender,postage}
install -D -m 644 -t "$prefix/lib/systemd/system" relay/package/*.service
install -D -m 644 relay/package/sysusers.conf "$prefix/lib/sysusers.d/postage.conf"
install -D -m 644 relay/package/tmpfiles.conf "$prefix/lib/tmpfiles.d/postage.conf"
install -D -m 644 -t "$prefix/share/postage/relay" relay/package/relay/*
install -D -m 644 -t "$prefix/share/postage/sender" relay/package/sender/*
install -D -m 644 docs/alerts.yml "$prefix/share/postage/alerts.yml"
install -D -m 644 LICENSE "$prefix/share/doc/postage/copyright"
tarball "postage-$version-linux-$(uname -m)" "$prefix"

if ! command -v dpkg-deb >/dev/null; then
    echo 'No .deb was made, since this system has no dpkg.' >&2
    exit
fi
deb relay/package "$stage/programs"
if [[ $libdir == /usr/lib/postgresql/$major/lib ]]; then
    deb extension/package "$stage/extension"
else
    echo "No .deb of the extension was made, since $PG_CONFIG is not from the package postgresql-$major." >&2
fi
