# The race detector needs a C compiler.
TEST_PACKAGES := gcc libc6-dev zookeeper
LINTER := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
LIBRARY := . ./batontest ./examples/...

.PHONY: build test lint cross bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/baton ./cmd/baton

# One package at a time, so that a compiler does not starve a member of its lease.
test:
	@scripts/need-packages $(TEST_PACKAGES)
	go test -race -count=1 -p 1 ./...

lint:
	go vet -tags bench ./...
	go run $(LINTER) run

cross:
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=darwin GOARCH=amd64 go build ./...
	GOOS=linux GOARCH=arm64 go build ./...
	GOOS=windows go build $(LIBRARY)

bench:
	@scripts/need-packages $(TEST_PACKAGES)
	go test -tags bench -count=1 -timeout 1h -v -run '$(RUN)' ./bench
