# SERVER is mysql, mariadb, or server for whichever is installed. scripts/need installs what is missing, saying so.
SERVER ?= server
# For go test, as in TESTFLAGS=-race or TESTFLAGS='-run Timeout -v'.
TESTFLAGS ?=
# For the benchmark, as in BENCHFLAGS='-only drain -rounds 1'.
BENCHFLAGS ?=

MODULES := . e2e bench
WITH_SERVER := QUERN_MYSQLD=$$(scripts/need $(SERVER)) && export QUERN_MYSQLD PATH="$(CURDIR)/bin:$$PATH" &&

.PHONY: build demo example-hourclear-config example-ordertimeout example-flashsale test chaos chaos-cluster soak lint bench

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

# The programs that tests run, besides the server.
WITH_TOOLS := for tool in pheanstalk beaneater beanstalkd supervisord chromium promtool; do \
	path=$$(scripts/need $$tool) && PATH="$$PATH:$${path%/*}" || exit; done &&
FULL_SCALE := QUERN_FULL_SCALE=1 go test -count=1 -v -timeout=1h $(TESTFLAGS)

# Most tests wait on a server, so more run at once than there are cores.
test:
	@$(WITH_TOOLS) $(WITH_SERVER) echo "Testing on $$("$$QUERN_MYSQLD" --version)" && \
		go test -count=1 -parallel=6 $(TESTFLAGS) ./... && cd e2e && go test -count=1 -parallel=6 $(TESTFLAGS) ./...

# The chaos run, and the fault tests that "make test" scales down, at full size. SEED=n picks another run.
chaos:
	@$(WITH_TOOLS) $(WITH_SERVER) $(FULL_SCALE) -run 'HotStatements|LongLine|RandomCommands' ./internal/store ./internal/beanstalk && \
		cd e2e && $(FULL_SCALE) -run 'Chaos|Checker|Outage|Deadlock|Snapshot|Pruner' .

chaos-cluster:
	@haproxy=$$(scripts/need haproxy) && QUERN_MYSQLD=$$(scripts/need mysql) && export QUERN_MYSQLD && \
		cd e2e && PATH="$$PATH:$${haproxy%/*}" $(FULL_SCALE) -tags=cluster -run Cluster .

soak:
	@QUERN_MYSQLD=$$(scripts/need mysql) && export QUERN_MYSQLD && cd e2e && $(FULL_SCALE) -tags=soak -run SteadyLoad .

lint:
	@lint=$$(scripts/need golangci-lint) && for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && "$$lint" run) || exit; \
	done

bench:
	@mysqld=$$(scripts/need mysql) && mariadbd=$$(scripts/need mariadb) && postgres=$$(scripts/need postgres) && \
		beanstalkd=$$(scripts/need beanstalkd) && cd bench && \
		go run . -beanstalkd "$$beanstalkd" -mysqld "$$mysqld" -mariadbd "$$mariadbd" -postgres "$$postgres" $(BENCHFLAGS)
