# SERVER is mysql, mariadb, or server for whichever is installed. scripts/need installs what is missing, saying so.
SERVER ?= server
# For go test, as in TESTFLAGS=-race or TESTFLAGS='-run Timeout -v'.
TESTFLAGS ?=
# For the benchmark, as in BENCHFLAGS='-only drain -rounds 1'.
BENCHFLAGS ?=

MODULES := . e2e bench
WITH_SERVER := QUERN_MYSQLD=$$(scripts/need $(SERVER)) && export QUERN_MYSQLD PATH="$(CURDIR)/bin:$$PATH" &&

.PHONY: build demo example-hourclear-config example-ordertimeout example-flashsale test lint bench

build:
	go build -o bin/ ./cmd/quern ./examples/...

demo: build
	@$(WITH_SERVER) cd examples/hourclear && quern dev -- hourclear demo

example-hourclear-config: build
	@$(WITH_SERVER) cd examples/hourclear && QUERN_CONFIG=quern.yaml quern dev -- \
		sh -c 'hourclear seed && quern schedule trigger class-end && quern work --drain && hourclear report'

example-ordertimeout: build
	@$(WITH_SERVER) quern dev -- ordertimeout -time-to-pay 2s

example-flashsale: build
	@$(WITH_SERVER) quern dev -- flashsale

# Most tests wait on a server, so more run at once than there are cores.
test:
	@php=$$(scripts/need php) && supervisord=$$(scripts/need supervisord) && $(WITH_SERVER) \
		PATH="$$PATH:$${php%/*}:$${supervisord%/*}" && echo "Testing on $$("$$QUERN_MYSQLD" --version)" && \
		go test -count=1 -parallel=6 $(TESTFLAGS) ./... && cd e2e && go test -count=1 -parallel=4 $(TESTFLAGS) ./...

lint:
	@lint=$$(scripts/need golangci-lint) && for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && "$$lint" run) || exit; \
	done

bench:
	@mysqld=$$(scripts/need mysql) && mariadbd=$$(scripts/need mariadb) && postgres=$$(scripts/need postgres) && \
		cd bench && go run . -mysqld "$$mysqld" -mariadbd "$$mariadbd" -postgres "$$postgres" $(BENCHFLAGS)
