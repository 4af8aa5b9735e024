# The race detector needs a C compiler.
TEST_PACKAGES := git gcc libc6-dev zookeeper nginx haproxy postgresql mariadb-server redis-server redis-sentinel libpostgresql-jdbc-java default-jdk-headless libcurator-recipes-java libcurator-discovery-java
# What the clients' packages are built with, and then what their tests and the example run on.
DIST_PACKAGES := ca-certificates default-jdk-headless libspring-context-java libspring-aop-java libservlet-api-java libjakarta-servlet-api-java python3 python3-setuptools python3-wheel
CLIENT_PACKAGES := $(TEST_PACKAGES) $(DIST_PACKAGES) python3-venv mypy libasm-java libjarjar-java libjakarta-annotation-api-java libspring-expression-java libspring-transaction-java libspring-web-servlet-java libspring-jdbc-java libhikaricp-java libjetty9-java libtomcat10-embed-java libslf4j-java curl
BROWSER_PACKAGES := $(TEST_PACKAGES) chromium
INTEROP_PACKAGES := $(BROWSER_PACKAGES) krb5-kdc krb5-admin-server krb5-user libfaketime
BENCH_PACKAGES := $(CLIENT_PACKAGES) python3-kazoo etcd-server etcd-client iproute2 keepalived patroni
NEW_ETCD := $(CURDIR)/bin/newetcd
SEEDS := 10000
LINTER := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
LIBRARY := . ./batonhttp ./batontest ./cron ./fence/... ./kerberos ./stores/... ./tasks ./zookeeper ./examples/...
OTHER_TESTS = ./zookeeper $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -vE '/(e2e|zookeeper|internal/sim)$$')

# These start several servers each, or must have the machine to themselves.
HEAVY := Ensemble|Reconfig|DoctorWarnsOfAnEvenSize|DoctorCountsGroups|LaggingReplica|FailoverThatLosesATerm|KeepsNobodyActive|PromotedBesideItsPrimary|BillingExample|PackageInstalls|WallClockSteps|ManyJoins|OutageOfAThird|TLSAndMutualTLS|AnotherDigest|FiftyFaults|SequenceCounterIsExhausted|HandoverCordonAndPause|DigestCredentialsLock|ASessionShorterOrLonger

TARGETS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build dist test heavy failover clients cluster browser interop sim mutants model soak lint api api-snapshot cross bench screenshot

# The tags leave out Go's templates, whose use of reflection makes the linker keep every method.
build:
	CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_template,grpcnotrace -o bin/baton ./cmd/baton

dist:
	@scripts/need-packages $(DIST_PACKAGES)
	scripts/dist dist $(TARGETS)

# The packages are compiled first, and e2e runs alone, so that a compiler does not starve a member of its lease.
# Most tests only wait, so more run at once than there are cores. The longest of the rest starts first.
test:
	@scripts/need-packages $(TEST_PACKAGES)
	go build -race ./...
	go test -race -count=1 -timeout 20m -parallel 8 -skip '$(HEAVY)' ./e2e
	go test -race -count=1 -p 2 -parallel 5 $(OTHER_TESTS)
	$(MAKE) sim SEEDS=1000

heavy:
	@scripts/need-packages $(CLIENT_PACKAGES)
	go test -race -count=1 -timeout 20m -parallel 4 -run '$(HEAVY)' ./e2e

# These fail over PostgreSQL, and an address among network namespaces.
failover:
	@scripts/need-packages $(TEST_PACKAGES) iproute2
	go test -tags failover -count=1 -timeout 30m -parallel 2 -run 'TestFloatingIP|TestPostgres' ./e2e

# These run the Java and Python clients beside real sidecars.
clients:
	@scripts/need-packages $(CLIENT_PACKAGES)
	go test -tags clients -count=1 -timeout 30m -parallel 3 -run TestClient ./e2e

# These use etcd and a Kubernetes API server as stores. etcd's run on Debian's old one, and again on a new one.
cluster:
	@scripts/need-packages $(TEST_PACKAGES) $(DIST_PACKAGES) etcd-server etcd-client skopeo umoci
	@scripts/need-kubernetes
	go test -tags cluster -count=1 -timeout 30m -p 1 -parallel 4 -run 'TestEtcd|TestKubernetes' ./stores/etcd/... ./stores/kubernetes/... ./e2e
	go build -C internal/testenv/newetcd -o '$(NEW_ETCD)/etcd' go.etcd.io/etcd/server/v3
	go build -C internal/testenv/newetcd -o '$(NEW_ETCD)/etcdutl' go.etcd.io/etcd/etcdutl/v3
	PATH="$(NEW_ETCD):$$PATH" go test -tags cluster -count=1 -timeout 30m -p 1 -parallel 4 -run TestEtcd ./stores/etcd/... ./e2e

# These open the dashboard in Chromium. PICTURES=folder keeps a picture of each page that they check.
browser:
	@scripts/need-packages $(BROWSER_PACKAGES)
	go test -tags browser -count=1 -timeout 20m -parallel 2 -run Browser ./e2e -pictures '$(abspath $(PICTURES))'

# These need a KDC, an ensemble to partition or a Java client, and wait for tickets and sessions to expire.
interop:
	@scripts/need-packages $(INTEROP_PACKAGES)
	go test -tags interop -race -count=1 -timeout 20m -p 1 -parallel 4 -run Interop ./internal/zk/... ./kerberos ./zookeeper ./e2e

# The simulator has one goroutine a seed, so the race detector would only slow it.
sim:
	GOGC=800 go test -count=1 -timeout 0 -v ./internal/sim -seeds $(SEEDS)

mutants:
	GOGC=800 go test -count=1 -timeout 30m -v -run Mutant ./internal/sim -mutants

model:
	scripts/model

soak:
	@scripts/need-packages $(TEST_PACKAGES)
	go test -tags soak -count=1 -timeout 1h -v -run 'Soak|TestEnsemble|ManyJoins' ./e2e -thorough

lint:
	go vet -tags bench,browser,clients,cluster,failover,interop,soak ./...
	go vet -C internal/testenv/leaderelection ./...
	go run $(LINTER) run
	@scripts/need-packages $(CLIENT_PACKAGES) flake8 shellcheck prometheus
	/usr/bin/flake8 --max-line-length 100 bench/peers clients/python internal/testenv/clients/python
	/usr/bin/mypy --strict --cache-dir /dev/null clients/python/baton_ha internal/testenv/clients/python
	/usr/bin/mypy --strict --ignore-missing-imports --cache-dir /dev/null bench/peers
	javac -Xlint:all,-classfile,-path -Werror -cp '/usr/share/java/curator-recipes.jar:/usr/share/java/curator-framework.jar:/usr/share/java/curator-client.jar:/usr/share/java/curator-x-discovery.jar' -d bin/classes bench/peers/*.java internal/testenv/curator/*.java
	examples/billing/build bin/billing -Xlint:all,-classfile,-path,-processing -Werror
	shellcheck .ci/run scripts/* examples/billing/build examples/billing/demo packaging/postinst packaging/prepare-user
	promtool check rules packaging/alerts.yml
	promtool test rules packaging/testdata/alerts_test.yml
	@command -v npm >/dev/null || scripts/need-packages npm
	npm ci --silent --prefix .ci/js
	.ci/js/node_modules/.bin/eslint -c .ci/js/eslint.config.mjs internal/cli/dashboard/page
	.ci/js/node_modules/.bin/tsc --noEmit --strict --allowJs --checkJs --target es2022 internal/cli/dashboard/page/*.js

api:
	scripts/api $(APIDIFF) check

api-snapshot:
	scripts/api $(APIDIFF) write

cross:
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=darwin GOARCH=amd64 go build ./...
	GOOS=linux GOARCH=arm64 go build ./...
	GOOS=windows go build $(LIBRARY)

bench:
	@scripts/need-packages $(BENCH_PACKAGES)
	@scripts/need-kubernetes
	go test -tags bench -count=1 -timeout 3h -v -run '$(RUN)' ./bench

screenshot:
	@scripts/need-packages $(BROWSER_PACKAGES)
	go test -tags browser -count=1 -run Screenshot ./e2e -screenshot $(CURDIR)/docs/dashboard.png
