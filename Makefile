# PG_CONFIG chooses the Postgres (15 to 18) to build for, to test on and to install into.
PG_CONFIG ?= pg_config
CARGO_TARGET_DIR ?= target

# These are expanded inside recipes, after tests/setup.sh has had its chance to install pg_config.
major = $(shell '$(PG_CONFIG)' --version | sed -E 's/[^0-9]*([0-9]+).*/\1/')
libdir = $(DESTDIR)$(shell '$(PG_CONFIG)' --pkglibdir)
extdir = $(DESTDIR)$(shell '$(PG_CONFIG)' --sharedir)/extension
pg_config = '$(shell '$(PG_CONFIG)' --bindir)/pg_config'
is_conda = $(filter -ftree-vectorize -fno-merge-constants,$(shell '$(PG_CONFIG)' --cflags))
for_conda = '$(CURDIR)/extension/package/conda_pg_config' REAL_PG_CONFIG=$(pg_config)
with_pg = PGRX_PG_CONFIG_PATH=$(if $(is_conda),$(for_conda),$(pg_config)) $(spare_headers)
spare_headers = BINDGEN_EXTRA_CLANG_ARGS='-idirafter "$(CURDIR)/extension/package/include"'
features = --no-default-features --features pg_postage/pg$(major)

# One profile and one set of features for every target, so that nothing compiles twice.
flags = --release --workspace $(features)
release = $(CARGO_TARGET_DIR)/release
version = $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" extension/pg_postage.control)
setup = PG_CONFIG='$(PG_CONFIG)' tests/setup.sh

.PHONY: build install install-files package demo run test test-citus test-install keep-release torture bench lint help
.NOTPARALLEL:

build: ## the extension and the binaries, into target/release
	@$(setup) compiler
	$(with_pg) cargo build $(flags)

# Under sudo there is usually no cargo, and a build would leave root's files in target/.
install: $(if $(SUDO_USER),,build) install-files ## the extension, into PG_CONFIG's server (takes DESTDIR)

install-files:
	@test -f '$(release)/libpg_postage.so' || { echo 'Run `make build` first.' >&2; exit 1; }
	install -d '$(libdir)' '$(extdir)'
	install -m 755 '$(release)/libpg_postage.so' '$(libdir)/pg_postage.so'
	install -m 644 extension/pg_postage.control $(wildcard sql/upgrades/pg_postage--*--*.sql) '$(extdir)'
	cat $(sort $(wildcard sql/[0-9]*.sql)) > '$(extdir)/pg_postage--$(version).sql'
	chmod 644 '$(extdir)/pg_postage--$(version).sql'

package: build ## a .deb and a tarball each of the extension and of the binaries, into target/package
	@$(setup) dpkg
	PG_CONFIG='$(PG_CONFIG)' CARGO_TARGET_DIR='$(CARGO_TARGET_DIR)' extension/package/pack.sh '$(version)' '$(major)'

demo: ## signed webhooks settle a wallet on a private cluster
run: ## a private cluster and the relay, kept running, with their data in .run
demo run:
	@$(setup) compiler server
	@$(with_pg) cargo build $(flags) --lib --bin postage-relay --bin postage-sender --bin postage --bin demo
	@$(with_pg) '$(release)/demo' $(if $(filter run,$@),--keep .run)

test: ## every test; ONLY=guards runs the black-box tests with that in their name
	@$(setup) compiler server node openssl faketime smtp pgbouncer
	$(with_pg) cargo build $(flags)
	$(with_pg) cargo test $(flags) $(if $(ONLY),--test suite -- $(ONLY))

test-citus: ## the black-box tests on a coordinator and two workers, then a rebalance and a crash; takes ONLY
	@$(setup) compiler server node openssl faketime smtp pgbouncer
	@test -f "$$('$(PG_CONFIG)' --sharedir)/extension/citus.control" || { \
	    echo 'Citus is not installed for $(PG_CONFIG). Install Citus 13.2 or later, or set PG_CONFIG to a server that has it.' >&2; \
	    exit 1; }
	$(with_pg) cargo build $(flags)
	POSTAGE_TEST_CITUS=1 $(with_pg) cargo test $(flags) --test suite -- --include-ignored $(ONLY)

test-install: package ## installs each way into a copy of Postgres and settles a hold; WAYS="deb tarball git pgrx" picks
	@$(setup) server openssl curl
	PG_CONFIG='$(PG_CONFIG)' CARGO_TARGET_DIR='$(CARGO_TARGET_DIR)' tests/install.sh '$(version)' '$(major)' $(or $(WAYS),deb tarball)

keep-release: ## keeps this version's install script and a dump in tests/releases; FORCE=1 replaces them
	POSTAGE_KEEP_RELEASE=$(if $(FORCE),replace,new) $(MAKE) test ONLY=release_scene::
	$(MAKE) test ONLY=releases::

torture: ## 1,000 faults under traffic, then an audit; SEED=n repeats a run, FAULTS=n sets its length
	@$(setup) compiler server openssl smtp
	@$(with_pg) cargo build $(flags)
	@$(with_pg) '$(release)/torture' $(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS))

bench: ## the product beside the baseline; ONLY=bulk picks sections, SCALE=0.1 ROUNDS=1 is quick
	@$(setup) compiler server node openssl faketime smtp
	@$(with_pg) cargo build $(flags)
	@$(with_pg) '$(release)/bench' $(if $(SCALE),--scale $(SCALE)) $(if $(ROUNDS),--rounds $(ROUNDS)) $(ONLY)

lint: ## rustfmt, clippy, eslint, flake8, shellcheck and promtool
	@$(setup) compiler node flake8 shellcheck promtool
	cargo fmt --all --check
	$(with_pg) cargo clippy $(flags) --all-targets -- -D warnings
	tests/node_modules/.bin/eslint --config tests/eslint.config.js --max-warnings 0 .
	flake8 tests/*.py
	git grep -lE '^#!.*/(env )?(ba)?sh$$' | xargs shellcheck
	PATH="$$PATH:tests/.tools" promtool check rules --lint-fatal docs/alerts.yml
	PATH="$$PATH:tests/.tools" promtool test rules tests/alerts.yml

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile
